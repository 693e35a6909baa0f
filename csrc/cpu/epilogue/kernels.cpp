// The one place where the formulas are compiled.
#include "kernels.h"

#include "formulas.h"

namespace cplx::CPLX_UNIT {

void activate(int formula, Complex* values, int count, Coefficients coefficients) {
  kFormulas[formula].activate(values, count, coefficients);
}

void pull_back(int formula, Complex* grads, const Complex* saved, int count,
               Coefficients coefficients, Complex* dcoefficients) {
  kFormulas[formula].pull_back(grads, saved, count, coefficients, dcoefficients);
}

void activate_stream(int formula, const Real* z, Real* y, int count, const Complex& coefficients) {
  kFormulas[formula].activate_stream(z, y, count, coefficients);
}

void pull_back_stream(int formula, const Real* grad, const Real* saved, Real* dz, int count,
                      const Complex& coefficients) {
  kFormulas[formula].pull_back_stream(grad, saved, dz, count, coefficients);
}

bool is_smooth(int formula) { return kFormulas[formula].pull_back_along; }

void pull_back_along(int formula, int directions, const Directed& stage) {
  kFormulas[formula].pull_back_along(directions, stage);
}

void finish(const Epilogue& e, const Block& tile, const Complex* sums, int pitch) {
  finish_from(e, tile, [=](int row, unsigned col) { return sums[row * pitch + col / kLanes]; });
}

const char* formula_name(int formula) {
  return formula < int(sizeof(kFormulas) / sizeof(Formula)) ? kFormulas[formula].name : nullptr;
}

}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(EpilogueKernels) = {CPLX_UNIT::formula_name};
}
