#include "weight_guard.h"

#include <cmath>
#include <numeric>

#include "../conv/routes.h"

namespace cplx {

WeightGuard::WeightGuard(const Convolution<float>& c) : c_(c), pixels_(c.batch) {
  double weights = c.groups * c.narrow_channels * c.wide_channels;
  for (const SpatialAxis& axis : c.axes) pixels_ *= axis.narrow, weights *= axis.taps;
  budget_ = weights * (pixels_ / 100 + 1);
}

float WeightGuard::needed(const Squares& wide, const Squares& narrow, double peak) const {
  // The rounding error stays below these multiples of the peak, and of an element's size for
  // unrelated channels. They are given in units of the contract's 1e-5.
  constexpr double kErrorByPeak = 0.07, kErrorByNorms = 0.05, kLeastSquares = 1e-30;
  const double a = wide.re + wide.im, b = narrow.re + narrow.im;
  if (peak != 0 && !(a > kLeastSquares && b > kLeastSquares)) return INFINITY;
  return peak == 0 ? 0 : std::max(kErrorByPeak * peak, kErrorByNorms * std::sqrt(a * b / pixels_));
}

bool WeightGuard::settle(int64_t wide_channel, int64_t narrow_channel, int64_t tap, float needed,
                         bool each_part, std::complex<float>& element) {
  if (spent_.load(std::memory_order_relaxed) > budget_) return false;
  // Along each axis, `count` narrow pixels from `first` on meet wide ones from `start` on.
  int64_t first[kSpatialAxes], start[kSpatialAxes], count[kSpatialAxes];
  for (int i = kSpatialAxes - 1; i >= 0; tap /= c_.axes[i--].taps) {
    const SpatialAxis& a = c_.axes[i];
    const Progression met =
        within(a.wide, tap % a.taps * a.dilation - a.padding, a.stride, a.narrow);
    first[i] = met.low, start[i] = met.first + met.low * met.step, count[i] = met.high - met.low;
  }
  // Pieces of lines are taken in a scattered order, since the large terms may all be in one place.
  constexpr int64_t kPiece = 16;
  const int64_t in_a_line = ceil_div(count[2], kPiece),
                pieces = c_.batch * count[0] * count[1] * in_a_line;
  int64_t leap = 0.618 * pieces + 1, terms = 0;
  while (pieces && std::gcd(leap, pieces) > 1) ++leap;
  const ViewOf<float>&wide = c_.operands[kWide], &narrow = c_.operands[kNarrow];
  const SpatialAxis* a = c_.axes;
  double re = 0, im = 0, re_terms = 0, im_terms = 0;
  const auto suffice = [&] {
    return (each_part ? std::min(re_terms, im_terms) : std::max(re_terms, im_terms)) > needed;
  };
  for (int64_t done = 0, piece = pieces / 2; done < pieces && !suffice(); ++done) {
    piece = (piece + leap) % pieces;
    const int64_t col = piece % in_a_line * kPiece, line = piece / in_a_line;
    const int64_t row = line % count[1], plane = line / count[1] % count[0];
    const int64_t sample = line / count[1] / count[0], length = at_most(kPiece, count[2] - col);
    const int64_t wide_line =
        (start[0] + plane * a[0].stride) * a[1].wide + start[1] + row * a[1].stride;
    const int64_t narrow_line = (first[0] + plane) * a[1].narrow + first[1] + row;
    const float* x =
        offset(wide, sample, wide_channel, wide_line * a[2].wide + start[2] + col * a[2].stride)
            .data;
    const float* y =
        offset(narrow, sample, narrow_channel, narrow_line * a[2].narrow + first[2] + col).data;
    for (int64_t i = 0; i < length; ++i) {
      const float *p = x + i * a[2].stride * wide.col_stride, *q = y + i * narrow.col_stride;
      const double x_re = p[0], x_im = wide.conjugate ? -p[1] : p[1];
      const double y_re = q[0], y_im = narrow.conjugate ? -q[1] : q[1];
      re += x_re * y_re - x_im * y_im, re_terms += std::abs(x_re * y_re) + std::abs(x_im * y_im);
      im += x_re * y_im + x_im * y_re, im_terms += std::abs(x_re * y_im) + std::abs(x_im * y_re);
    }
    terms += kPiece;
  }
  if (!suffice()) element = {float(re), float(im)}, ++census().resummed;
  return (spent_ += terms) <= budget_;
}

}  // namespace cplx
