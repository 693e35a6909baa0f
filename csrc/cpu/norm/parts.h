// Cuts a batch norm or a group norm into parts: a few channels by a band of their pixels. The cut
// depends on the shape alone, since it decides the order of the sums.
#pragma once

#include "../runtime/tasks.h"
#include "kernels.h"

namespace cplx {

// Channels [first, last) of one sample, or of all samples in a batch norm.
struct Slab {
  int64_t sample, first, last;
};

struct Part : Slab {
  int64_t band;
  Span span;
};

template <typename Real>
class Parts {
  static constexpr int kRun = kRunOf<Real>;
  const Norm<Real>& norm_;
  int64_t inner_;       // neighbouring elements that are of one channel
  int64_t width_;       // channels in a part
  int64_t rows_;        // of all channels, in a sample or in the batch
  int64_t merged_ = 1;  // such rows in one row of a span
  int64_t band_;        // rows in a part if columns differ, and else elements
  int64_t slab_width_;

 public:
  const int64_t samples, group_size;
  bool columns_differ;
  int64_t bands;

  explicit Parts(const Norm<Real>& norm)
      : norm_(norm),
        samples(norm.groups ? norm.samples : 1),
        group_size(norm.groups ? norm.channels / norm.groups : 1) {
    inner_ = norm.channels_last ? 1 : norm.pixels;
    rows_ = norm.samples / samples * norm.pixels / inner_;
    // Lanes run along the pixels of one channel, unless too few of those lie together.
    columns_differ = inner_ == 1 || (!norm.groups && inner_ <= kRun / 2);
    width_ = !columns_differ ? 1
             : inner_ == 1   ? even_piece(norm.channels, kRun, 16)
                             : kRun / inner_;
    const int64_t runs = std::clamp<int64_t>(elements() / (256 * kRun), 64, 512);
    if (columns_differ) {
      // Narrow rows are joined, so that any number of channels fills the lanes.
      const int64_t fit = width_ < norm.channels ? 1 : kRun / (norm.channels * inner_);
      merged_ = std::clamp<int64_t>(rows_ / 8, 1, fit);
      band_ = even_piece(rows_, runs * merged_, merged_);
    } else {
      band_ = even_piece(rows_ * inner_, runs * kRun, kRun);
    }
    bands = ceil_div(columns_differ ? rows_ : rows_ * inner_, band_);
    slab_width_ = !columns_differ ? group_size : norm.groups ? norm.channels : width_;
  }

  int64_t elements() const { return norm_.samples * norm_.channels * norm_.pixels; }
  int64_t set_size() const { return rows_ * inner_ * group_size; }
  int64_t set_of(int64_t sample, int64_t channel) const {
    return sample * norm_.groups + channel / group_size;
  }
  int64_t first_element(int64_t sample, int64_t channel) const {
    return sample * norm_.channels * norm_.pixels + channel * inner_;
  }

  // Calls visit(channel, column) for the columns of a part.
  template <typename Visit>
  void for_each_column(const Part& part, Visit visit) const {
    if (!columns_differ) return visit(part.first, 0);
    for (int col = 0; col < part.span.length;) {
      for (int64_t channel = part.first; channel < part.last; ++channel) {
        for (int i = 0; i < inner_; ++i) visit(channel, col++);
      }
    }
  }

  // Takes each slab, which holds whole sets, through four steps: before(slab), first(part) for each
  // of its parts, between(slab), and second(part). If slabs share out well, one thread does all of
  // a slab, and the second pass finds it in the cache.
  void run(Threads threads, auto before, auto first, auto between, auto second) const {
    const int64_t across = ceil_div(norm_.channels, slab_width_), slabs = samples * across;
    const int64_t pieces = ceil_div(slab_width_, width_), parts = pieces * bands;
    const auto slab_at = [&](int64_t i) {
      const int64_t first = i % across * slab_width_;
      return Slab{i / across, first, at_most(norm_.channels, first + slab_width_)};
    };
    const auto part_at = [&](const Slab& slab, int64_t i) {
      const int64_t first = slab.first + i % pieces * width_;
      return part_of({slab.sample, first, at_most(slab.last, first + width_)}, i / pieces);
    };
    threads = threads_for(6.0 * kWorkPerAccess * elements(), threads);
    if (slabs >= 4 * threads.count || (slabs % threads.count == 0 && !columns_differ)) {
      return for_each_task(slabs, threads, [&](int64_t task) {
        const Slab slab = slab_at(task);
        before(slab);
        for (int64_t i = 0; i < parts; ++i) first(part_at(slab, i));
        between(slab);
        for (int64_t i = parts; i-- > 0;) second(part_at(slab, i));
      });
    }
    const auto part_of_all = [&](int64_t i) { return part_at(slab_at(i / parts), i % parts); };
    const int64_t count = slabs * parts;
    for (int64_t i = 0; i < slabs; ++i) before(slab_at(i));
    for_each_task(count, threads, [&](int64_t i) { first(part_of_all(i)); });
    for (int64_t i = 0; i < slabs; ++i) between(slab_at(i));
    for_each_task(count, threads, [&](int64_t i) { second(part_of_all(count - 1 - i)); });
  }

 private:
  Part part_of(const Slab& piece, int64_t band) const {
    const int64_t row = (piece.last - piece.first) * inner_;
    const int64_t size = columns_differ ? band_ * row : band_;
    return {
        piece,
        band,
        {first_element(piece.sample, piece.first), merged_ * row, merged_ * norm_.channels * inner_,
         band * size, at_most(rows_ * row, (band + 1) * size)}};
  }
};

}  // namespace cplx
