// Complex arithmetic on vectors.
#pragma once

#include "simd.h"

namespace cplx::CPLX_UNIT {

// As many complex numbers as a Vec has lanes, with each part in a V of its own. V is a Vec, or one
// of the dual numbers of dual.h.
template <typename V>
struct ComplexOf {
  V re, im;

  friend CPLX_INLINE ComplexOf operator+(ComplexOf a, ComplexOf b) {
    return {a.re + b.re, a.im + b.im};
  }
  friend CPLX_INLINE ComplexOf operator-(ComplexOf a, ComplexOf b) {
    return {a.re - b.re, a.im - b.im};
  }
  friend CPLX_INLINE ComplexOf operator*(ComplexOf a, V b) { return {a.re * b, a.im * b}; }
  friend CPLX_INLINE V norm(ComplexOf z) { return fma(z.re, z.re, z.im * z.im); }
  // a times the conjugate of b.
  friend CPLX_INLINE ComplexOf times_conjugate(ComplexOf a, ComplexOf b) {
    return {fma(a.re, b.re, a.im * b.im), fma(a.im, b.re, -a.re * b.im)};
  }
};

using Complex = ComplexOf<Vec>;

CPLX_INLINE Complex zero_where(Ints mask, Complex z) {
  return {mask ? Vec{} : z.re, mask ? Vec{} : z.im};
}
CPLX_INLINE void carry(Complex& high, Complex& low) {
  carry(high.re, low.re), carry(high.im, low.im);
}

}  // namespace cplx::CPLX_UNIT
