// The activations as a textbook would write them, and their gradients by central differences.
#pragma once

#include <string_view>

#include "stack.h"

// The gradient of Re(conj(g) f), as dL/dRe + i dL/dIm. With 113 bits, the step leaves both rounding
// and truncation far below a double's epsilon.
Exact gradient(Exact g, Exact at, auto f) {
  constexpr long double kStep = 0x1p-40L;
  const auto along = [&](Exact step) { return real(conj(g) * (f(at + step) - f(at - step))); };
  return Exact(along(kStep), along({0, kStep})) / (2 * kStep);
}

struct Formula {
  enum Traits { kSavesOutput = 1, kRealValued = 2, kOneLearnt = 4, kTwoLearnt = 8 };

  const char* name;
  Exact (*value)(Exact z, Exact coefficients);
  int traits = 0;
  Exact constants = 0;

  Exact pull_back(Exact g, Exact z, Exact coefficients) const;
  Exact pull_back_to_coefficients(Exact g, Exact z, Exact coefficients) const;

  template <typename Real>
  cplx::ActivationOf<Real> activation() const {
    return {cplx::find_formula(name), {Real(constants.real()), Real(constants.imag())}};
  }
  int result_form() const { return traits & kRealValued ? kReal : kPlain; }
};

extern const std::vector<Formula> kFormulas;
const Formula& formula_named(std::string_view name);
