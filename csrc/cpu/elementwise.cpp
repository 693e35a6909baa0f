// Plans the passes that apply an activation or its derivative outside a product.
#include <memory>

#include "tasks.h"

namespace cplx {
namespace {

// Bands of rows that depend on the shape alone, since they decide the order of the column sums.
template <typename Pass>
Grid bands_of(const Pass& pass) {
  constexpr int64_t kMostBands = 64, kLeastRows = 32, kLeastElements = 1 << 13;
  const int64_t rows =
      std::max({kLeastRows, kLeastElements / pass.n, ceil_div(pass.m, kMostBands)});
  return {pass.groups, Axis(pass.m, 1, rows), Axis(pass.n, 16, kStreamCols)};
}

// Double precision is scalar, and so far slower than its memory accesses.
template <typename Real, typename Pass>
double work_of(const Pass& pass) {
  return (sizeof(Real) == 4 ? 3.0 : 12.0) * kWorkPerAccess * pass.groups * pass.m * pass.n;
}

template <typename Real, typename Kernel>
void run_backward(const ActivationBackward<Real>& b, Kernel kernel, Threads threads) {
  const Grid grid = bands_of(b);

  // Three rows of column sums for each band of rows, added up below in a fixed order.
  const int64_t bands = grid.rows.pieces, pitch = round_up(b.n, 16);
  const auto sums = std::make_unique_for_overwrite<Real[]>(b.groups * bands * 3 * pitch);
  threads = threads_for(work_of<Real>(b), threads);
  for_each_task(grid.count(), threads, [&](int64_t task) {
    const Block block = grid[task];
    Real* band = sums.get() + task / grid.cols.pieces * 3 * pitch;
    kernel(b, block, band + block.col, pitch);
  });

  for (int64_t group = 0; group < b.groups; ++group) {
    Real* total = sums.get() + group * bands * 3 * pitch;
    for (int64_t band = 1; band < bands; ++band) {
      for (int64_t i = 0; i < 3 * pitch; ++i) total[i] += total[band * 3 * pitch + i];
    }
    for (int64_t col = 0, i = group * b.n; col < b.n; ++col, ++i) {
      if (b.dbias) b.dbias[2 * i] = total[col], b.dbias[2 * i + 1] = total[pitch + col];
      if (b.dparameter) b.dparameter[i] = total[2 * pitch + col];
    }
  }
}

}  // namespace

void run(const ActivationForward& f, Threads threads) {
  const Grid grid = bands_of(f);
  for_each_task(grid.count(), threads_for(work_of<double>(f), threads),
                [&](int64_t task) { activation_forward(f, grid[task]); });
}

void run(const ActivationBackward<float>& b, Threads threads) {
  run_backward(b, active_kernels().activation_backward, threads);
}

void run(const ActivationBackward<double>& b, Threads threads) {
  run_backward(b, activation_backward, threads);
}

}  // namespace cplx
