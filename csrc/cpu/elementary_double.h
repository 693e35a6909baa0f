// The functions of elementary.h in double precision, from the C library.
#pragma once

#include <numbers>

#include "complex.h"

namespace cplx {
namespace {

CPLX_INLINE Exponential exp(Vec x) {
  const Vec value = std::exp(x);
  return {value, x < -0.5 ? value - 1 : std::expm1(x)};
}

CPLX_INLINE Complex phasor(Vec x) { return {std::cos(x), std::sin(x)}; }

CPLX_INLINE Normal normal(Vec x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  return {0.5 * std::erfc(-x / sqrt2), std::exp(-0.5 * x * x) * (inv_sqrtpi / sqrt2)};
}

CPLX_INLINE Polar polar(Complex z) {
  const Vec square = norm(z);
  const Vec r = square > 1e-290 && square < 1e290 ? std::sqrt(square) : std::hypot(z.re, z.im);
  return {r, r == 0 ? Complex{0, 0} : Complex{z.re / r, z.im / r}};
}

}  // namespace
}  // namespace cplx
