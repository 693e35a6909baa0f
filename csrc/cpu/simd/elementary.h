// Vectorised elementary functions, good to a few ulps. A NaN goes through each of them.
#pragma once

#include "complex.h"

namespace cplx::CPLX_UNIT {

// Coefficients from the constant term up.
template <typename... Rest>
CPLX_INLINE Vec polynomial(Vec x, Real first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return fma(polynomial(x, rest...), x, splat(first));
  }
}

constexpr double itself(int n) { return n; }
constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

// 1 / Divisor(kFirst) + x / Divisor(kFirst + kStep) + x^2 / ..., as far as Divisor(kLast).
template <double (*Divisor)(int), int kFirst, int kStep, int kLast>
CPLX_INLINE Vec series(Vec x) {
  constexpr Real kTerm = 1 / Divisor(kFirst);
  if constexpr (kFirst == kLast) {
    return splat(kTerm);
  } else {
    return fma(series<Divisor, kFirst + kStep, kStep, kLast>(x), x, splat(kTerm));
  }
}

constexpr Int kMantissaMask = (Int(1) << kMantissaBits) - 1;
// Adding this leaves the nearest integer in the mantissa.
constexpr Real kRoundingShift = by_width(0x1.8p23, 0x1.8p52);
// log 2, in two pieces. The products of the first with exponents are exact.
constexpr Real kLogTwoHigh = by_width(0x1.62ep-1, 0x1.62e42feep-1);
constexpr Real kLogTwoLow = by_width(0x1.0bfbe8p-15, 0x1.a39ef35793c76p-33);
constexpr Real kPi = 3.14159265358979323846;

struct Rounded {
  Vec value;
  Ints integer;
};

// x times `factor`, rounded to the nearest integer, which must be under 2^22.
CPLX_INLINE Rounded round_product(Vec x, Real factor) {
  const Vec shifted = fma(x, splat(factor), splat(kRoundingShift));
  return {shifted - kRoundingShift, (Ints(shifted) & kMantissaMask) - (kMantissaMask + 1) / 2};
}

CPLX_INLINE Vec power_of_two(Ints n) {
  return Vec(((n + kExponentBias) & (2 * kExponentBias + 1)) << kMantissaBits);
}

template <typename V>
struct ExponentialOf {
  V value;
  V minus_one;  // exp(x) - 1, accurate near 0; only for x <= 0
};

// Results below the smallest normal number become 0, since arithmetic on subnormal ones is slow.
CPLX_INLINE ExponentialOf<Vec> exp(Vec x) {
  constexpr Real kLowest = by_width(-87.3, -708.3), kHighest = by_width(89, 710);
  const Vec clamped = no_more_than(splat(kHighest), no_less_than(splat(kLowest), x));
  const auto [n, exponent] = round_product(clamped, 1.4426950408889634);
  const Vec r = fma(n, splat(-kLogTwoLow), fma(n, splat(-kLogTwoHigh), clamped));
  const Vec rest = fma(r * r, series<factorial, 2, 1, (kDouble ? 13 : 7)>(r), r);
  const Ints half = exponent >> 1;  // in two steps, since the whole power may be out of range
  const Vec value = (rest + 1) * power_of_two(half) * power_of_two(exponent - half);
  const Vec scale = power_of_two(exponent);
  return {x < kLowest ? Vec{} : value, fma(rest, scale, scale - 1)};
}

// For positive, normal x. With x = 2^n f and f near 1, log f is 2 atanh((f - 1) / (f + 1)).
CPLX_INLINE Vec log(Vec x) {
  const Ints root_half = Ints(splat(0.7071067811865476)), above = Ints(abs(x)) - root_half;
  const Vec f = Vec((above & kMantissaMask) + root_half);
  const Vec n = Vec((above >> kMantissaBits) + Ints(splat(kRoundingShift))) - kRoundingShift;
  const Vec s = (f - 1) / (f + 1);
  const Vec of_f = 2 * s * series<itself, 1, 2, (kDouble ? 21 : 9)>(s * s);
  return x == x ? fma(n, splat(kLogTwoHigh), fma(n, splat(kLogTwoLow), of_f)) : x;
}

// The argument of a finite z other than 0, from the arctangent of at most tan(pi / 8).
CPLX_INLINE Vec angle(Complex z) {
  const Ints steep = abs(z.im) > abs(z.re);
  const Vec low = steep ? abs(z.re) : abs(z.im), high = steep ? abs(z.im) : abs(z.re);
  const Ints turned = low > Real(0.41421356237309503) * high;
  const Vec t = (turned ? low - high : low) / (turned ? low + high : high);
  Vec result =
      fma(t, series<itself, 1, 2, (kDouble ? 41 : 17)>(-t * t), turned ? splat(kPi / 4) : Vec{});
  result = steep ? kPi / 2 - result : result;
  return with_sign_of(z.re < 0 ? kPi - result : result, z.im);
}

__attribute__((noinline, cold)) inline Complex phasor_of_large(Vec x, Ints large, Complex result) {
  for (int i = 0; i < kLanes; ++i) {
    if (large[i]) result.re[i] = __builtin_cos(x[i]), result.im[i] = __builtin_sin(x[i]);
  }
  return result;
}

// cos x + i sin x.
CPLX_INLINE Complex phasor(Vec x) {
  // pi / 2 is subtracted in pieces of 11 bits (33 for doubles), whose products with n are exact.
  const auto [n, quadrant] = round_product(x, 2 / 3.14159265358979323846);
  Vec r = fma(n, splat(-by_width(0x1.92p0, 0x1.921fb544p0)), x);
  r = fma(n, splat(-by_width(0x1.fb4p-12, 0x1.0b4611a6p-34)), r);
  r = fma(n, splat(-by_width(0x1.444p-24, 0x1.3198a2ep-69)), r);
  r = fma(n, splat(-by_width(0x1.68c234p-39, 0x1.b839a252049c1p-104)), r);
  const Vec square = -r * r;
  const Vec sin = fma(r * square, series<factorial, 3, 2, (kDouble ? 17 : 9)>(square), r);
  const Vec cos = series<factorial, 0, 2, (kDouble ? 18 : 10)>(square);
  const Ints odd = (quadrant & 1) != 0;
  constexpr int kToSign = 8 * sizeof(Real) - 2;
  const Complex result{with_sign_of(odd ? sin : cos, Vec(((quadrant + 1) & 2) << kToSign)),
                       with_sign_of(odd ? cos : sin, Vec((quadrant & 2) << kToSign))};
  const Ints large = abs(x) > by_width(0x1p13, 0x1p20);
  return __builtin_expect(any(large), 0) ? phasor_of_large(x, large, result) : result;
}

template <typename V>
struct NormalOf {
  V cdf, pdf;
};

// The standard normal distribution. For floats its tail is exp(-x^2 / 2) t P(t), where
// t = 1 / (1 + 0.3 |x|) and P is a least-squares fit with a relative error under 1e-7 for |x|
// <= 14.
CPLX_INLINE NormalOf<Vec> normal(Vec x) {
  const Vec bell = exp(-0.5f * x * x).value;
  Vec tail{};
  if constexpr (kDouble) {
    for (int i = 0; i < kLanes; ++i) tail[i] = __builtin_erfc(abs(x)[i] * 0.7071067811865476) / 2;
  } else {
    const Vec t = 1 / fma(abs(x), splat(0.3f), splat(1));
    tail = bell * t *
           polynomial(t, 1.196436352e-01f, 1.204786802e-01f, 1.021160598e-01f, 1.189663016e-01f,
                      -2.875393545e-02f, 1.667072840e-01f, -1.194082202e-01f, 1.586816513e-02f,
                      4.382071585e-03f);
  }
  return {x < 0 ? tail : 1 - tail, bell * Real(0.3989422804014327)};
}

struct Polar {
  Vec modulus;
  Complex direction;  // 0 at 0
};

// Very small and very large values are rescaled, so that their squares stay in range.
CPLX_INLINE Polar polar(Complex z) {
  constexpr Real kFar = by_width(0x1p40, 0x1p400);
  constexpr Real kUp = by_width(0x1p90, 0x1p700), kDown = by_width(0x1p-80, 0x1p-600);
  const Vec size = no_less_than(abs(z.re), abs(z.im));
  const Ints small = size<1 / kFar, large = size> kFar;
  const Complex scaled = z * (small ? splat(kUp) : large ? splat(kDown) : splat(1));
  const Vec length = sqrt(norm(scaled));
  const Vec back = small ? splat(1 / kUp) : large ? splat(1 / kDown) : splat(1);
  return {length * back, scaled * (length == 0 ? Vec{} : 1 / length)};
}

}  // namespace cplx::CPLX_UNIT
