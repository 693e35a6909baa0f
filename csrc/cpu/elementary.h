// Vectorised elementary functions, good to a few ulps. A NaN goes through each of them.
#pragma once

#include "complex.h"

namespace cplx {
namespace {

constexpr float kInfinity = __builtin_inff();

// Coefficients from the constant term up.
template <typename... Rest>
CPLX_INLINE Vec polynomial(Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return fma(polynomial(x, rest...), x, splat(first));
  }
}

struct Rounded {
  Vec value;
  Ints integer;
};

// x times `factor`, rounded to the nearest integer, which must be under 2^22.
CPLX_INLINE Rounded round_product(Vec x, float factor) {
  const Vec shift = splat(0x1.8p23f);
  const Vec shifted = fma(x, splat(factor), shift);
  return {shifted - shift, (Ints(shifted) & 0x7fffff) - 0x400000};
}

CPLX_INLINE Vec power_of_two(Ints n) { return Vec(((n + 127) & 255) << 23); }

// Results below the smallest normal number become 0, since subnormal ones slow the next product.
CPLX_INLINE Exponential exp(Vec x) {
  constexpr float kLowest = -87.3f, kHighest = 89;
  const Vec clamped = no_more_than(splat(kHighest), no_less_than(splat(kLowest), x));
  const auto [n, exponent] = round_product(clamped, 1.44269504f);
  const Vec r = fma(n, splat(-0x1.0bfbe8p-15f), fma(n, splat(-0x1.62ep-1f), clamped));
  const Vec series =
      fma(r * r, polynomial(r, 1 / 2.f, 1 / 6.f, 1 / 24.f, 1 / 120.f, 1 / 720.f, 1 / 5040.f), r);
  const Ints half = exponent >> 1;  // in two steps, since 2^128 is no float
  const Vec value = (series + 1) * power_of_two(half) * power_of_two(exponent - half);
  const Vec scale = power_of_two(exponent);
  return {x < kLowest ? Vec{} : value, fma(series, scale, scale - 1)};
}

__attribute__((noinline, cold)) inline Complex phasor_of_large(Vec x, Ints large, Complex result) {
  for (int i = 0; i < kLanes; ++i) {
    if (large[i]) result.re[i] = __builtin_cosf(x[i]), result.im[i] = __builtin_sinf(x[i]);
  }
  return result;
}

// cos x + i sin x.
CPLX_INLINE Complex phasor(Vec x) {
  // pi / 2 is subtracted in 11-bit pieces, whose products with n < 2^13 are exact.
  const auto [n, quadrant] = round_product(x, 0.636619772f);
  Vec r = fma(n, splat(-0x1.92p0f), x);
  r = fma(n, splat(-0x1.fb4p-12f), r);
  r = fma(n, splat(-0x1.444p-24f), r);
  r = fma(n, splat(-0x1.68c234p-39f), r);
  const Vec r2 = r * r;
  const Vec sin = fma(r * r2, polynomial(r2, -1 / 6.f, 1 / 120.f, -1 / 5040.f, 1 / 362880.f), r);
  const Vec cos = polynomial(r2, 1, -1 / 2.f, 1 / 24.f, -1 / 720.f, 1 / 40320.f, -1 / 3628800.f);
  const Ints odd = (quadrant & 1) != 0;
  const Complex result{with_sign_of(odd ? sin : cos, Vec(((quadrant + 1) & 2) << 30)),
                       with_sign_of(odd ? cos : sin, Vec((quadrant & 2) << 30))};
  const Ints large = abs(x) > 8192;
  return __builtin_expect(any(large), 0) ? phasor_of_large(x, large, result) : result;
}

// The standard normal distribution. Its tail is exp(-x^2 / 2) t P(t) with t = 1 / (1 + 0.3 |x|),
// where P is a least-squares fit with a relative error under 1e-7 for |x| <= 14.
CPLX_INLINE Normal normal(Vec x) {
  const Vec bell = exp(-0.5f * x * x).value;
  const Vec t = 1 / fma(abs(x), splat(0.3f), splat(1));
  const Vec tail = bell * t *
                   polynomial(t, 1.196436352e-01f, 1.204786802e-01f, 1.021160598e-01f,
                              1.189663016e-01f, -2.875393545e-02f, 1.667072840e-01f,
                              -1.194082202e-01f, 1.586816513e-02f, 4.382071585e-03f);
  return {x < 0 ? tail : 1 - tail, bell * 0.398942280f};
}

// Very small and very large values are rescaled, so that their squares stay in range.
CPLX_INLINE Polar polar(Complex z) {
  const Vec size = no_less_than(abs(z.re), abs(z.im));
  const Ints small = size < 0x1p-40f, large = size > 0x1p40f;
  const Complex scaled = z * (small ? splat(0x1p90f) : large ? splat(0x1p-80f) : splat(1));
  const Vec length = sqrt(norm(scaled));
  return {length * (small   ? splat(0x1p-90f)
                    : large ? splat(0x1p80f)
                            : splat(1)),
          scaled * (length == 0 ? Vec{} : 1 / length)};
}

}  // namespace
}  // namespace cplx
