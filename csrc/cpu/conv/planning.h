// What the drivers of images and of weights share.
#pragma once

#include <array>
#include <map>
#include <memory>

#include "../runtime/tasks.h"
#include "layout.h"

namespace cplx {

template <typename Real>
void run_weight(const Convolution<Real>& c, Threads threads);

// Packed channels beyond this many bytes would push each other out of L2.
constexpr int64_t kPatchBytes = 3 << 17;

// For choosing layouts, in cycles: packing one weight, and setting up a task.
constexpr double kWeightCost = 1, kTaskCost = 3000;

// The layout that make() gives for convolutions like this one, which takes longer to choose than a
// small one takes to run. It lives until this thread's next call.
template <typename Real, typename Make>
const Layout& cached_layout(const Convolution<Real>& c, const ViewOf<Real>& source, bool winograd,
                            Make make) {
  constexpr size_t kMostLayouts = 256;
  using Key = std::pair<std::array<int64_t, 7>, std::array<SpatialAxis, kSpatialAxes>>;
  thread_local std::map<Key, Layout> layouts;
  const Key key{{c.result, c.batch, c.groups, c.wide_channels, c.narrow_channels,
                 has_dense_rows(source), winograd},
                std::to_array(c.axes)};
  if (const auto found = layouts.find(key); found != layouts.end()) return found->second;
  if (layouts.size() == kMostLayouts) layouts.clear();
  return layouts.emplace(key, make()).first->second;
}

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

// A task's scratch memory: the thread's own, unless a very large window needs more.
class Scratch {
 public:
  explicit Scratch(int64_t bytes)
      : own_(bytes > kWorkspaceBytes ? new Line[ceil_div(bytes, sizeof(Line))] : nullptr),
        next_(own_ ? own_.get() : static_cast<Line*>(thread_workspace())) {}

  // Sizes are whole cache lines.
  template <typename T>
  T* take(int64_t count) {
    return reinterpret_cast<T*>(std::exchange(next_, next_ + count * sizeof(T) / sizeof(Line)));
  }

 private:
  struct alignas(64) Line {
    char bytes[64];
  };
  std::unique_ptr<Line[]> own_;
  Line* next_;
};

inline Segments all_of(const std::vector<Segment>& segments) {
  return {segments.data(), segments.data() + segments.size()};
}

// Groups with few channels are taken several at a time, so that channels-last lines are used whole.
inline int64_t groups_at_once(int64_t groups, int64_t channels) {
  return at_most(groups, ceil_div(16, channels));
}

template <typename Real>
double work_of(const Convolution<Real>& c) {
  double wide = c.batch * c.groups * c.wide_channels, terms = c.wide_channels;
  double narrow = c.batch * c.groups * c.narrow_channels;
  for (const SpatialAxis& axis : c.axes)
    wide *= axis.wide, narrow *= axis.narrow, terms *= axis.taps;
  return sizeof(Real) / 4 * (narrow * terms + 2 * kWorkPerAccess * (wide + narrow));
}

}  // namespace cplx
