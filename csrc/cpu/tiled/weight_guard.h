// Sees to it that a weight's gradient that was found by tiles keeps the precision contract.
//
// An element may be off by 1e-5 of its sum of |x||dy|. That sum is at least the element's own
// modulus, which nearly always settles the matter. For the others we add up terms until the sum is
// large enough, which takes few of them. If it never is, we have the exact element as well.
#pragma once

#include <complex>
#include <vector>

#include "../conv/routes.h"

namespace cplx {

// The sums of the squares of a channel's real and imaginary parts.
struct Squares {
  double re = 0, im = 0;
  bool lopsided() const { return !(re <= 16 * im && im <= 16 * re); }
};

class WeightGuard {
 public:
  // With the squares of each wide channel, and of each narrow one.
  WeightGuard(const Convolution<float>& c, const std::vector<Squares>& wide,
              const std::vector<Squares>& narrow);

  // Guards the taps that join two channels. No tap's larger part is below `least`, and `peak` is
  // the largest part at any shift within a tile. False once this has become slower than the direct
  // route.
  bool check(int64_t wide, int64_t narrow, float least, float peak, std::complex<float>* taps) {
    // The rounding error stays below these multiples of the peak, and of an element's size for
    // unrelated channels. They are given in units of the contract's 1e-5.
    constexpr float kErrorByPeak = 0.07, kErrorBySize = 0.05;
    const Channel &a = wide_[wide], &b = narrow_[narrow];
    const float needed = std::max(kErrorByPeak * peak, kErrorBySize * a.size * b.size);
    // Between two lopsided channels, the small part must be kept too.
    const bool each_part = a.lopsided && b.lopsided;
    return peak == 0 || (least >= needed && !each_part) ||
           settle(wide, narrow, needed, each_part, taps);
  }

 private:
  struct Channel {
    float size;  // infinite if it is too small to know
    bool lopsided;
  };
  // Where a tap's terms are: along each axis, the narrow pixels that meet wide ones. They are taken
  // in pieces of lines, `leap` pieces apart, since the large terms may all be in one place.
  struct Terms {
    Progression along[kSpatialAxes];
    int64_t in_a_line, pieces, leap;
  };

  // Adds up terms for each tap that is too small, and replaces it if they fall short.
  bool settle(int64_t wide, int64_t narrow, float needed, bool each_part,
              std::complex<float>* taps);

  const Convolution<float>& c_;
  std::vector<Channel> wide_, narrow_;
  std::vector<Terms> terms_;
  int64_t budget_;  // of pieces
  alignas(64) std::atomic<int64_t> spent_ = 0;
};

}  // namespace cplx
