#include "weight_guard.h"

#include <cmath>
#include <numeric>

namespace cplx {

constexpr int64_t kPiece = 16;

WeightGuard::WeightGuard(const Convolution<float>& c, const std::vector<Squares>& wide,
                         const std::vector<Squares>& narrow)
    : c_(c), terms_(volume(size_of(c, &SpatialAxis::taps))) {
  const double pixels = c.batch * volume(size_of(c, &SpatialAxis::narrow));
  const auto channel = [root = std::sqrt(pixels)](const Squares& s) {
    return Channel{s.re + s.im > 1e-30 ? float(std::sqrt((s.re + s.im) / root)) : INFINITY,
                   s.lopsided()};
  };
  for (const Squares& squares : wide) wide_.push_back(channel(squares));
  for (const Squares& squares : narrow) narrow_.push_back(channel(squares));
  budget_ = narrow.size() * c.wide_channels * terms_.size() * (pixels / 300 + 2) / kPiece;

  for (size_t tap = 0; tap < terms_.size(); ++tap) {
    Terms& t = terms_[tap];
    for (int64_t i = kSpatialAxes - 1, rest = tap; i >= 0; rest /= c.axes[i--].taps) {
      const SpatialAxis& a = c.axes[i];
      t.along[i] = within(a.wide, rest % a.taps * a.dilation - a.padding, a.stride, a.narrow);
    }
    t.in_a_line = ceil_div(t.along[2].existing(), kPiece);
    t.pieces = c.batch * t.along[0].existing() * t.along[1].existing() * t.in_a_line;
    for (t.leap = 0.618 * t.pieces + 1; t.pieces && std::gcd(t.leap, t.pieces) > 1;) ++t.leap;
  }
}

bool WeightGuard::settle(int64_t wide_channel, int64_t narrow_channel, float needed, bool each_part,
                         std::complex<float>* taps) {
  const ViewOf<float> wide = offset(c_.operands[kWide], 0, wide_channel, 0);
  const ViewOf<float> narrow = offset(c_.operands[kNarrow], 0, narrow_channel, 0);
  const double wide_sign = wide.conjugate ? -1 : 1, narrow_sign = narrow.conjugate ? -1 : 1;
  const auto suffice = [&](double re, double im) {
    return (each_part ? std::min(re, im) : std::max(re, im)) >= needed;
  };
  for (const Terms& t : terms_) {
    std::complex<float>& element = *taps++;
    if (suffice(std::abs(element.real()), std::abs(element.imag()))) continue;
    double re = 0, im = 0, re_terms = 0, im_terms = 0;
    int64_t done = 0;
    for (int64_t piece = t.pieces / 2; done < t.pieces && !suffice(re_terms, im_terms); ++done) {
      piece = (piece + t.leap) % t.pieces;
      const auto& [planes, rows, cols] = t.along;
      const int64_t line = piece / t.in_a_line, plane = line / rows.existing();
      const Indices at{planes.low + plane % planes.existing(), rows.low + line % rows.existing(),
                       cols.low + piece % t.in_a_line * kPiece};
      int64_t wide_pixel = 0, narrow_pixel = 0;
      for (int i = 0; i < kSpatialAxes; ++i) {
        wide_pixel = wide_pixel * c_.axes[i].wide + t.along[i].at(at[i]);
        narrow_pixel = narrow_pixel * c_.axes[i].narrow + at[i];
      }
      const float* x = offset(wide, plane / planes.existing(), 0, wide_pixel).data;
      const float* y = offset(narrow, plane / planes.existing(), 0, narrow_pixel).data;
      for (int64_t i = 0; i < at_most(kPiece, cols.high - at[2]); ++i) {
        const float *p = x + i * cols.step * wide.col_stride, *q = y + i * narrow.col_stride;
        const double x_re = p[0], x_im = wide_sign * p[1], y_re = q[0], y_im = narrow_sign * q[1];
        re += x_re * y_re - x_im * y_im, re_terms += std::abs(x_re * y_re) + std::abs(x_im * y_im);
        im += x_re * y_im + x_im * y_re, im_terms += std::abs(x_re * y_im) + std::abs(x_im * y_re);
      }
    }
    if (!suffice(re_terms, im_terms)) element = {float(re), float(im)}, ++census().resummed;
    if ((spent_ += done) > budget_) return false;
  }
  return true;
}

}  // namespace cplx
