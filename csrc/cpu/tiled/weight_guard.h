// Sees to it that a weight's gradient that was found by tiles keeps the precision contract.
//
// An element may be off by 1e-5 of its sum of |x||dy|. That sum is at least the element's own
// modulus, which nearly always settles the matter. For the others we add up terms until the sum is
// large enough, which takes few of them. If it never is, we have the exact element as well.
#pragma once

#include <atomic>
#include <complex>

#include "../conv/api.h"

namespace cplx {

// The sums of the squares of a channel's real and imaginary parts.
struct Squares {
  double re = 0, im = 0;
  bool lopsided() const { return !(re <= 16 * im && im <= 16 * re); }
};

class WeightGuard {
 public:
  explicit WeightGuard(const Convolution<float>& c);

  // What an element's sum of |x||dy| must reach. `peak` is the largest magnitude that the same two
  // channels have at any shift within a tile.
  float needed(const Squares& wide, const Squares& narrow, double peak) const;

  // Adds up terms, and replaces the element if they fall short. With `each_part`, the terms of its
  // real part and those of its imaginary part must both suffice. False once this has become slower
  // than the direct route.
  bool settle(int64_t wide_channel, int64_t narrow_channel, int64_t tap, float needed,
              bool each_part, std::complex<float>& element);

 private:
  const Convolution<float>& c_;
  double pixels_;
  int64_t budget_;  // of terms
  std::atomic<int64_t> spent_ = 0;
};

}  // namespace cplx
