// An activation on its own; and its derivative, with the gradients of bias and parameter.
#include "kernels.h"

#include "../epilogue/epilogue.h"
#include "../simd/prefetch.h"

namespace cplx::CPLX_UNIT {
namespace {

bool is_stream(const View& view) { return view.complex && has_dense_rows(view) && !view.conjugate; }

CPLX_INLINE void prefetch_ahead_of(const View& view, int col) {
  CPLX_UNIT::prefetch_ahead_of(view.data + col * view.col_stride);
}

void forward(const ActivationForward<Real>& f, const Block& block) {
  const Epilogue& e = f.epilogue;
  const bool streams =
      is_stream(f.x) && is_stream(e.y) && !e.z.data && !e.bias.data && !e.activation.parameter.data;
  const int cols = block.cols, done = streams ? cols / kLanes * kLanes : 0;
  for (int64_t row = block.row; row < block.row + block.rows; ++row) {
    const View x = offset(f.x, block.group, row, block.col);
    const View y = offset(e.y, block.group, row, block.col);
    activate_stream(e.activation.formula, x.data, y.data, done / kLanes,
                    constants_of(e.activation));
    finish_from(e, {block.group, row, block.col + done, 1, cols - done}, [&](int, int col) {
      prefetch_ahead_of(x, col), prefetch_ahead_of(y, col);
      return read(x, 0, done + col, cols - done - col);
    });
  }
}

// A stage this short is read, computed and written while the next one's lines are on their way.
constexpr int kRun = 8;

// Pulls back the next kRun vectors of a row that has `left` elements to go. Adds each vector's
// gradients to its own element of `dbias` and of `dparameter`, where those are not null.
__attribute__((noinline)) void pull_back_run(const ActivationBackward<Real>& b, int64_t group,
                                             int64_t row, int64_t col, int left,
                                             Coefficients coefficients, Complex* dbias,
                                             Complex* dparameter) {
  const View grad = offset(b.grad, group, row, col), saved = offset(b.saved, group, row, col);
  const View dz = offset(b.dz, group, row, col);
  const int count = at_most(kRun, ceil_div(left, kLanes));
  Complex grads[kRun], values[kRun];
  values[0] = Complex{};  // GCC cannot tell that the run is never empty
  for (int v = 0; v < count; ++v) {
    prefetch_ahead_of(grad, v * kLanes), prefetch_ahead_of(saved, v * kLanes);
    if (dz.data) prefetch_ahead_of(dz, v * kLanes);
    grads[v] = read(grad, 0, v * kLanes, left - v * kLanes);
    values[v] = read(saved, 0, v * kLanes, left - v * kLanes);
  }
  pull_back(b.activation.formula, grads, values, count, coefficients, dparameter);
  for (int v = 0; v < count; ++v) {
    if (dz.data) write(dz, 0, v * kLanes, left - v * kLanes, grads[v]);
    if (dbias) dbias[v] = dbias[v] + grads[v];
  }
}

void backward_by_column(const ActivationBackward<Real>& b, const Block& block, Real* sums,
                        int64_t pitch) {
  // Columns are summed in batches of rows, so that rounding errors grow slowly with the height.
  constexpr int kBatchRows = 64, kVectors = kPassCols / kLanes;
  Complex coefficients[kVectors], dbias[kVectors], dparameter[kVectors];
  const View parameter = offset(b.activation.parameter, block.group, 0, block.col);
  const int cols = block.cols, vectors = ceil_div(cols, kLanes), step = parameter.data != nullptr;
  coefficients[0] = constants_of(b.activation);
  for (int v = 0; step && v < vectors; ++v) {
    coefficients[v] = read(parameter, 0, v * kLanes, cols - v * kLanes);
  }

  for (int64_t first = 0; first < block.rows; first += kBatchRows) {
    for (int v = 0; sums && v < vectors; ++v) dbias[v] = dparameter[v] = Complex{};
    for (int64_t row = first; row < at_most(block.rows, first + kBatchRows); ++row) {
      for (int v = 0; v < vectors; v += kRun) {
        pull_back_run(b, block.group, block.row + row, block.col + v * kLanes, cols - v * kLanes,
                      {coefficients + v * step, step}, b.dbias.data ? dbias + v : nullptr,
                      b.dparameter.data ? dparameter + v : nullptr);
      }
    }
    for (int v = 0; sums && v < vectors; ++v) {
      const Vec batch[kSums] = {dbias[v].re, dbias[v].im, dparameter[v].re, dparameter[v].im};
      for (int s = 0; s < kSums; ++s) {
        Real* sum = sums + s * pitch + v * kLanes;
        store(sum, first == 0 ? batch[s] : load(sum) + batch[s]);
      }
    }
  }
}

void backward_by_row(const ActivationBackward<Real>& b, const Block& block, Real* sums,
                     int64_t pitch) {
  const int cols = block.cols, used = at_most(kRun, ceil_div(cols, kLanes));
  const bool streams = !sums && is_stream(b.grad) && is_stream(b.saved) && is_stream(b.dz);
  const int done = streams ? cols / kLanes * kLanes : 0;
  for (int64_t row = 0; row < block.rows; ++row) {
    const View parameter = offset(b.activation.parameter, block.group, block.row + row, 0);
    const Complex coefficients =
        parameter.data ? read(parameter, 0, 0, kLanes) : constants_of(b.activation);
    Complex dbias[kRun], dparameter[kRun];
    for (int v = 0; sums && v < used; ++v) dbias[v] = dparameter[v] = Complex{};
    const auto start = [&](const View& view) {
      return offset(view, block.group, block.row + row, block.col).data;
    };
    pull_back_stream(b.activation.formula, start(b.grad), start(b.saved), start(b.dz),
                     done / kLanes, coefficients);
    for (int col = done; col < cols; col += kRun * kLanes) {
      pull_back_run(b, block.group, block.row + row, block.col + col, cols - col,
                    {&coefficients, 0}, b.dbias.data ? dbias : nullptr,
                    b.dparameter.data ? dparameter : nullptr);
    }
    if (!sums) continue;
    for (int v = 1; v < used; ++v) {
      dbias[0] = dbias[0] + dbias[v], dparameter[0] = dparameter[0] + dparameter[v];
    }
    const Vec total[kSums] = {dbias[0].re, dbias[0].im, dparameter[0].re, dparameter[0].im};
    for (int s = 0; s < kSums; ++s) sums[s * pitch + row] = sum_of_lanes(total[s]);
  }
}

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(ElementwiseKernels) = {CPLX_UNIT::forward, CPLX_UNIT::backward_by_column,
                                    CPLX_UNIT::backward_by_row};
}
