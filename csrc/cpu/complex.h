// Complex arithmetic on the unit's number type: a vector of floats, or one double.
#pragma once

#if defined(CPLX_DOUBLE)
#include "scalar.h"
#else
#include "simd.h"
#endif

namespace cplx {
namespace {

// As many complex numbers as a Vec has lanes, with each part in a Vec of its own.
struct Complex {
  Vec re, im;
};

struct Exponential {
  Vec value;
  Vec minus_one;  // exp(x) - 1, accurate near 0; only for x <= 0
};

struct Normal {
  Vec cdf, pdf;
};

struct Polar {
  Vec modulus;
  Complex direction;  // 0 at 0
};

// These two return x where it is NaN.
CPLX_INLINE Vec no_less_than(Vec floor, Vec x) { return floor > x ? floor : x; }
CPLX_INLINE Vec no_more_than(Vec ceiling, Vec x) { return ceiling < x ? ceiling : x; }

CPLX_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
CPLX_INLINE Complex operator*(Complex a, Vec b) { return {a.re * b, a.im * b}; }
CPLX_INLINE Vec norm(Complex z) { return fma(z.re, z.re, z.im * z.im); }
// a times the conjugate of b.
CPLX_INLINE Complex times_conjugate(Complex a, Complex b) {
  return {fma(a.re, b.re, a.im * b.im), fma(a.im, b.re, -a.re * b.im)};
}
CPLX_INLINE Complex zero_where(Ints mask, Complex z) {
  return {mask ? Vec{} : z.re, mask ? Vec{} : z.im};
}

}  // namespace
}  // namespace cplx
