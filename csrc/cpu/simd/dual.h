// Dual numbers: a value with its derivative along one direction. A formula that is a template over
// its number type gives its own derivatives on these, and its second derivatives on duals of duals.
#pragma once

#include "elementary.h"

namespace cplx::CPLX_UNIT {

template <typename T>
struct Dual {
  T value, slope;

  Dual() = default;
  CPLX_INLINE Dual(T value, T slope) : value(value), slope(slope) {}
  CPLX_INLINE Dual(Vec constant) : value(constant), slope(Vec{}) {}
  CPLX_INLINE Dual(Real constant) : Dual(splat(constant)) {}

  friend CPLX_INLINE Dual operator-(Dual a) { return {-a.value, -a.slope}; }
  friend CPLX_INLINE Dual operator+(Dual a, Dual b) {
    return {a.value + b.value, a.slope + b.slope};
  }
  friend CPLX_INLINE Dual operator-(Dual a, Dual b) {
    return {a.value - b.value, a.slope - b.slope};
  }
  friend CPLX_INLINE Dual operator*(Real a, Dual b) { return {a * b.value, a * b.slope}; }
  friend CPLX_INLINE Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, fma(a.value, b.slope, a.slope * b.value)};
  }
  friend CPLX_INLINE Dual operator/(Dual a, Dual b) {
    const T inverse = 1 / b.value, value = a.value * inverse;
    return {value, fma(-value, b.slope, a.slope) * inverse};
  }
  friend CPLX_INLINE Dual fma(Dual a, Dual b, Dual c) {
    return {fma(a.value, b.value, c.value), fma(a.value, b.slope, fma(a.slope, b.value, c.slope))};
  }
};

// What conditions are taken on.
CPLX_INLINE Vec value_of(Vec x) { return x; }
template <typename T>
CPLX_INLINE Vec value_of(Dual<T> x) {
  return value_of(x.value);
}

CPLX_INLINE Vec zero_where(Ints mask, Vec x) { return mask ? Vec{} : x; }
template <typename T>
CPLX_INLINE Dual<T> zero_where(Ints mask, Dual<T> x) {
  return {zero_where(mask, x.value), zero_where(mask, x.slope)};
}

template <typename T>
CPLX_INLINE Dual<T> with_sign_of(Dual<T> x, Vec sign) {
  return {with_sign_of(x.value, sign), with_sign_of(x.slope, sign)};
}

// At 0 this takes the side of the sign bit, as with_sign_of does, so a smooth function that is put
// together from the two has the right derivatives there.
template <typename T>
CPLX_INLINE Dual<T> abs(Dual<T> x) {
  return with_sign_of(x, value_of(x));
}

template <typename T>
CPLX_INLINE Dual<T> no_more_than(Vec ceiling, Dual<T> x) {
  return {no_more_than(ceiling, x.value), zero_where(ceiling < value_of(x), x.slope)};
}

// Where the value has underflowed, the slope of x may have overflowed.
template <typename T>
CPLX_INLINE ExponentialOf<Dual<T>> exp(Dual<T> x) {
  const auto [value, minus_one] = exp(x.value);
  const T slope = zero_where(value_of(value) == 0, value * x.slope);
  return {{value, slope}, {minus_one, slope}};
}

template <typename T>
CPLX_INLINE ComplexOf<Dual<T>> phasor(Dual<T> x) {
  const auto [cos, sin] = phasor(x.value);
  return {{cos, -sin * x.slope}, {sin, cos * x.slope}};
}

template <typename T>
CPLX_INLINE NormalOf<Dual<T>> normal(Dual<T> x) {
  const auto [cdf, pdf] = normal(x.value);
  return {{cdf, pdf * x.slope}, {pdf, -(pdf * x.value) * x.slope}};
}

}  // namespace cplx::CPLX_UNIT
