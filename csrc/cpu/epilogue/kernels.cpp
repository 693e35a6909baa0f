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
