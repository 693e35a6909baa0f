// The parts of the images that a task will touch next, for its kernels to fetch as they multiply.
#pragma once

#include "../simd/prefetch.h"
#include "kernels.h"

namespace cplx::CPLX_UNIT {

// Some channels of a block of an image, handed out a segment at a time.
class Runs {
 public:
  Runs() = default;

  // The channels after those that are packed. Past `end`, the next block's from `start` on.
  static Runs after(const Patches<Real>& p, int64_t start, int64_t end) {
    const bool more = p.last < end;
    const int64_t first = more ? p.last : start;
    return {offset(p.image, 0, first, 0), at_most(p.capacity, end - first), p.step,
            more ? p.segments : p.next_segments};
  }

  static Runs written_by(const ImageTask<Real>& t) {
    return {offset(t.epilogue.y, 0, t.first, 0), t.last - t.first, 1, t.targets};
  }

  bool done() const { return left_.begin == left_.end; }

  Lines next() {
    while (!done() && left_.begin->count == 0) ++left_.begin;
    if (done()) return {};
    const Segment& s = *left_.begin++;
    View run = offset(image_, s.sample, 0, s.pixel);
    if (has_dense_rows(run)) return Lines(run, channels_, (s.count - 1) * step_ + 1);
    run.col_stride *= step_;
    return Lines(run, channels_, s.count);
  }

 private:
  Runs(View image, int64_t channels, int64_t step, Segments segments)
      : image_(image), channels_(channels), step_(step), left_(segments) {}

  View image_;
  int64_t channels_ = 0, step_ = 1;
  Segments left_;
};

struct Fetches {
  Runs sooner, later;
  Lines next() { return (sooner.done() ? later : sooner).next(); }
};

}  // namespace cplx::CPLX_UNIT
