// Leaves out the taps at the ends of a window that meet nothing but padding, as under a dilation
// that is wider than the image.
#pragma once

#include <algorithm>

#include "planning.h"

namespace cplx {

template <typename Real>
class Cropping {
 public:
  explicit Cropping(const Convolution<Real>& whole) : whole_(whole) {
    for (int i = 0; i < kSpatialAxes; ++i) {
      const SpatialAxis& a = whole.axes[i];
      const int64_t reach = (a.narrow - 1) * a.stride;
      live_[i] = within(a.wide + reach, reach - a.padding, a.dilation, a.taps);
      taps_ *= a.taps, live_taps_ *= live_[i].existing();
    }
  }

  // It costs a copy of the weight.
  bool pays() const { return live_taps_ > 0 && 4 * live_taps_ <= 3 * taps_; }

  void run(Threads threads) const {
    Convolution<Real> c = whole_;
    for (int i = 0; i < kSpatialAxes; ++i) {
      c.axes[i].taps = live_[i].existing();
      c.axes[i].padding -= live_[i].low * c.axes[i].dilation;
    }
    ViewOf<Real>& weight = c.result == kWeight ? c.epilogue.y : c.operands[kWeight];
    const int64_t windows = c.groups * c.narrow_channels * c.wide_channels, reals = parts(weight);
    const Aligned<Real> cropped = aligned<Real>(windows * live_taps_ * reals);
    Real* const whole = std::exchange(weight.data, cropped.get());

    if (c.result == kWeight) cplx::run(c, threads);
    in_pieces(windows, taps_, threads, [&](int64_t first, int64_t last) {
      if (c.result == kWeight)
        std::fill(whole + first * taps_ * reals, whole + last * taps_ * reals, 0);
      const auto& [planes, rows, cols] = live_;
      Real* live = &cropped[first * live_taps_ * reals];
      for (int64_t window = first; window < last; ++window) {
        for (int64_t i = planes.low; i < planes.high; ++i) {
          for (int64_t j = rows.low; j < rows.high; ++j) {
            Real* line = whole + (window * taps_ + (i * rows.count + j) * cols.count) * reals;
            for (int64_t k = cols.low * reals; k < cols.high * reals; ++k, ++live) {
              c.result == kWeight ? line[k] = *live : * live = line[k];
            }
          }
        }
      }
    });
    if (c.result != kWeight) cplx::run(c, threads);
  }

 private:
  const Convolution<Real>& whole_;
  Progression live_[kSpatialAxes];
  int64_t taps_ = 1, live_taps_ = 1;
};

}  // namespace cplx
