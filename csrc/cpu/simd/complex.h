// Complex arithmetic on vectors.
#pragma once

#include "simd.h"

namespace cplx::CPLX_UNIT {

// As many complex numbers as a Vec has lanes, with each part in a Vec of its own.
struct Complex {
  Vec re, im;
};

CPLX_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
CPLX_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
CPLX_INLINE Complex operator*(Complex a, Vec b) { return {a.re * b, a.im * b}; }
CPLX_INLINE Vec norm(Complex z) { return fma(z.re, z.re, z.im * z.im); }
// a times the conjugate of b.
CPLX_INLINE Complex times_conjugate(Complex a, Complex b) {
  return {fma(a.re, b.re, a.im * b.im), fma(a.im, b.re, -a.re * b.im)};
}
CPLX_INLINE Complex zero_where(Ints mask, Complex z) {
  return {mask ? Vec{} : z.re, mask ? Vec{} : z.im};
}
CPLX_INLINE void carry(Complex& high, Complex& low) {
  carry(high.re, low.re), carry(high.im, low.im);
}

}  // namespace cplx::CPLX_UNIT
