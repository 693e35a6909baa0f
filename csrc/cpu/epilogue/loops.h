// Turns a formula into the two loops that epilogue.h declares.
#pragma once

#include "epilogue.h"

namespace cplx::CPLX_UNIT {

struct Formula {
  const char* name;
  void (*activate)(Complex* values, int count, Coefficients coefficients);
  void (*pull_back)(Complex* grads, const Complex* saved, int count, Coefficients coefficients,
                    Complex* dcoefficients);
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

template <typename F>
constexpr Formula formula(const char* name) {
  return {name, activate_with<F>, pull_back_with<F>};
}

}  // namespace cplx::CPLX_UNIT
