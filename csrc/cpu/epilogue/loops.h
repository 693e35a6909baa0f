// Turns a formula into the loops that epilogue.h declares.
#pragma once

#include "../simd/dual.h"
#include "../simd/prefetch.h"
#include "epilogue.h"

namespace cplx::CPLX_UNIT {

struct Formula {
  const char* name;
  void (*activate)(Complex* values, int count, Coefficients coefficients);
  void (*pull_back)(Complex* grads, const Complex* saved, int count, Coefficients coefficients,
                    Complex* dcoefficients);
  void (*activate_stream)(const Real* z, Real* y, int count, const Complex& coefficients);
  void (*pull_back_stream)(const Real* grad, const Real* saved, Real* dz, int count,
                           const Complex& coefficients);
  void (*pull_back_along)(int directions, const Directed& stage) = nullptr;
};

template <typename F>
void activate_with(Complex* values, int count, Coefficients coefficients) {
  for (int i = 0; i < count; ++i) values[i] = F::forward(values[i], coefficients[i]);
}

template <typename F>
void pull_back_with(Complex* grads, const Complex* saved, int count, Coefficients coefficients,
                    Complex* dcoefficients) {
  for (int i = 0; i < count; ++i) {
    Complex share{};
    grads[i] = F::backward(grads[i], saved[i], coefficients[i], share);
    if (dcoefficients) dcoefficients[i] = dcoefficients[i] + share;
  }
}

// A formula that treats both parts alike can take them as they lie, without sorting them apart.
template <typename F>
constexpr bool kPartsAlike = requires { F::kPartsAlike; };

template <typename F>
CPLX_INLINE Complex from_stream(const Real* p, int vector) {
  prefetch_ahead_of(p += 2 * kLanes * vector);
  const Vec low = load(p), high = load(p + kLanes);
  if (kPartsAlike<F>) return {low, high};
  return {shuffle<evens>(low, high), shuffle<odds>(low, high)};
}

template <typename F>
CPLX_INLINE void to_stream(Real* p, int vector, Complex z) {
  prefetch_ahead_of(p += 2 * kLanes * vector);
  store(p, kPartsAlike<F> ? z.re : shuffle<zip_low>(z.re, z.im));
  store(p + kLanes, kPartsAlike<F> ? z.im : shuffle<zip_high>(z.re, z.im));
}

template <typename F>
void activate_stream_with(const Real* z, Real* y, int count, const Complex& coefficients) {
  const Complex c = coefficients;
  for (int i = 0; i < count; ++i) to_stream<F>(y, i, F::forward(from_stream<F>(z, i), c));
}

template <typename F>
void pull_back_stream_with(const Real* grad, const Real* saved, Real* dz, int count,
                           const Complex& coefficients) {
  const Complex c = coefficients;
  Complex unused;
  for (int i = 0; i < count; ++i) {
    to_stream<F>(dz, i, F::backward(from_stream<F>(grad, i), from_stream<F>(saved, i), c, unused));
  }
}

template <typename F>
constexpr Formula formula(const char* name) {
  return {name, activate_with<F>, pull_back_with<F>, activate_stream_with<F>,
          pull_back_stream_with<F>};
}

// The pullback of vector i on numbers of type V.
template <typename F, typename V>
CPLX_INLINE ComplexOf<V> pull_back_on(const Directed& s, int i, ComplexOf<V> saved) {
  ComplexOf<V> unused;
  return F::template backward<V>({s.grads[i].re, s.grads[i].im}, saved,
                                 {s.coefficients.re, s.coefficients.im}, unused);
}

template <typename F>
void pull_back_along_with(int directions, const Directed& s) {
  using Once = Dual<Vec>;
  using Twice = Dual<Once>;
  for (int i = 0; i < s.count; ++i) {
    if (directions == 0) {
      s.results[i] = pull_back_on<F, Vec>(s, i, s.saved[i]);
      continue;
    }
    const Once re{s.saved[i].re, s.first[i].re}, im{s.saved[i].im, s.first[i].im};
    if (directions == 1) {
      const auto dz = pull_back_on<F, Once>(s, i, {re, im});
      s.results[i] = {dz.re.slope, dz.im.slope};
    } else {
      const auto dz = pull_back_on<F, Twice>(s, i, {{re, s.second[i].re}, {im, s.second[i].im}});
      s.results[i] = {dz.re.slope.slope, dz.im.slope.slope};
    }
  }
}

template <typename F>
constexpr Formula smooth_formula(const char* name) {
  Formula result = formula<F>(name);
  result.pull_back_along = pull_back_along_with<F>;
  return result;
}

}  // namespace cplx::CPLX_UNIT
