// What the drivers of images and of weights share.
#pragma once

#include <memory>

#include "../runtime/tasks.h"
#include "routes.h"

namespace cplx {

template <typename Real>
int vector_lanes() {
  return active<ConvKernels<Real>>().lanes;
}

// Packed channels beyond this many bytes would push each other out of L2.
constexpr int64_t kPatchBytes = 3 << 17;

// For choosing layouts, in cycles: packing one weight, and setting up a task.
constexpr double kWeightCost = 1, kTaskCost = 3000;

// Room for channels of `channel_size`. A whole number of eights suits the transposing of
// channels-last images.
template <typename Real>
int64_t channels_that_fit(int64_t channel_size) {
  const int64_t count = kPatchBytes / (3 * sizeof(Real) * channel_size);
  return count < 8 ? at_least(1, count) : count / 8 * 8;
}

constexpr int64_t patch_reals(int64_t capacity, int64_t channel_size) {
  return 3 * (capacity * channel_size + kSlack);
}

// Calls visit(first, last) for pieces of `count` things, each of `size` elements.
inline void in_pieces(int64_t count, int64_t size, Threads threads, auto visit) {
  const Axis pieces(count, 1, at_least(1, 8192 / size));
  for_each_task(pieces.pieces, threads_for(double(kWorkPerAccess) * count * size, threads),
                [&](int64_t i) { visit(pieces.start(i), pieces.start(i + 1)); });
}

// An array that starts at a cache line, and is not initialised.
struct FreeAligned {
  void operator()(void* data) const { operator delete(data, std::align_val_t(64)); }
};
template <typename T>
using Aligned = std::unique_ptr<T[], FreeAligned>;
template <typename T>
Aligned<T> aligned(int64_t count) {
  return Aligned<T>(static_cast<T*>(operator new(count * sizeof(T), std::align_val_t(64))));
}

// A task's scratch memory: the thread's own, unless a very large window needs more.
class Scratch {
 public:
  explicit Scratch(int64_t bytes)
      : own_(bytes > kWorkspaceBytes ? aligned<char>(bytes) : nullptr),
        next_(own_ ? own_.get() : static_cast<char*>(thread_workspace())) {}

  // Sizes are whole cache lines.
  template <typename T>
  T* take(int64_t count) {
    return reinterpret_cast<T*>(std::exchange(next_, next_ + count * sizeof(T)));
  }

 private:
  Aligned<char> own_;
  char* next_;
};

inline Segments all_of(const std::vector<Segment>& segments) {
  return {segments.data(), segments.data() + segments.size()};
}

// Groups with few channels are taken several at a time, so that channels-last lines are used whole.
inline int64_t groups_at_once(int64_t groups, int64_t channels) {
  return at_most(groups, ceil_div(16, channels));
}

}  // namespace cplx
