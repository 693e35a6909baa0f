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

// The usual tile of a product: one stage, no parameter, and only a dense complex y to write. It
// spares narrow and shallow products the tests of layout that would take a tenth of their time.
static void finish_plain(const Epilogue& e, const Block& tile, const Complex* sums, int pitch) {
  const View bias = offset(e.bias, tile.group, tile.row, tile.col);
  const View y{offset(e.y, tile.group, tile.row, tile.col).data, 0, e.y.row_stride, 2};
  const int rows = tile.rows, cols = tile.cols;
  Complex stage[kStage], *value = stage;
  for (int col = 0; col < cols; col += kLanes, ++sums) {
    const Complex shift = bias.data ? read(bias, 0, col, cols - col) : Complex{};
    for (int row = 0; row < rows; ++row) *value++ = sums[row * pitch] + shift;
  }
  const Complex constants = constants_of(e.activation);
  if (e.activation.formula != kIdentity) {
    activate(e.activation.formula, stage, value - stage, {&constants, 0});
  }
  value = stage;
  for (int col = 0; col < cols; col += kLanes) {
    for (int row = 0; row < rows; ++row) write(y, row, col, cols - col, *value++);
  }
}

void finish(const Epilogue& e, const Block& tile, const Complex* sums, int pitch) {
  if (tile.rows * ceil_div(tile.cols, kLanes) <= kStage && !e.z.data &&
      !e.activation.parameter.data && e.y.complex && has_dense_rows(e.y)) {
    return finish_plain(e, tile, sums, pitch);
  }
  finish_from(e, tile, [=](int row, unsigned col) { return sums[row * pitch + col / kLanes]; });
}

const char* formula_name(int formula) {
  return formula < int(sizeof(kFormulas) / sizeof(Formula)) ? kFormulas[formula].name : nullptr;
}

}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(EpilogueKernels) = {CPLX_UNIT::formula_name};
}
