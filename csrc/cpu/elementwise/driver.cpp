// Plans the passes. Blocks depend on the shape alone, since they decide the order of the sums.
#include <array>
#include <memory>
#include <numeric>
#include <vector>

#include "../runtime/tasks.h"
#include "kernels.h"

namespace cplx {
namespace {

constexpr int64_t kTaskElements = 1 << 13;

// A pass's operands that have a value for each element, and those that have one for each feature.
template <typename Real>
auto full_views(ActivationForward<Real>& f) {
  return std::array{&f.epilogue.y, &f.epilogue.z, &f.x};
}
template <typename Real>
auto full_views(ActivationBackward<Real>& b) {
  return std::array{&b.dz, &b.grad, &b.saved};
}
template <typename Real>
auto feature_views(ActivationForward<Real>& f) {
  return std::array{&f.epilogue.bias, &f.epilogue.activation.parameter};
}
template <typename Real>
auto feature_views(ActivationBackward<Real>& b) {
  return std::array{&b.activation.parameter};
}

// How many rows to join into one, so that narrow ones fill whole vectors. 1 if they cannot be.
template <typename Pass>
int64_t rows_to_join(Pass& pass) {
  const int64_t least = 16 / std::gcd(pass.n, 16), rows = least * ceil_div(256, least * pass.n);
  const auto end_to_end = [&](auto* view) { return view->row_stride == pass.n * view->col_stride; };
  const bool pays = pass.n <= 64 && pass.m >= 4 * rows;
  return pays && std::ranges::all_of(full_views(pass), end_to_end) ? rows : 1;
}

// Calls run(part, features_are_rows) on passes that together make up this one, and in which lanes
// can run along the rows. Column c of a part with features for columns is feature c % n.
template <typename Real, template <typename> typename Pass, typename Run>
void in_parts(Pass<Real> pass, Run run) {
  const bool dense_along_m = pass.n == 1 || !has_dense_rows(*full_views(pass)[0]);
  if (dense_along_m && pass.m >= at_most(8, pass.n)) {
    std::swap(pass.m, pass.n);
    for (auto* view : full_views(pass)) *view = transposed(*view);
    for (auto* view : feature_views(pass)) *view = transposed(*view);
    return run(pass, true);
  }
  const int64_t rows = rows_to_join(pass);
  if (rows == 1) return run(pass, false);

  Pass<Real> joined = pass;
  joined.m /= rows, joined.n *= rows;
  for (auto* view : full_views(joined)) view->row_stride *= rows;
  std::vector<std::vector<Real>> repeated;
  for (auto* view : feature_views(joined)) {
    if (!view->data) continue;
    auto& values = repeated.emplace_back();
    for (int64_t i = 0; i < pass.groups * joined.n; ++i) {
      const Real* value = offset(*view, i / joined.n, 0, i % pass.n).data;
      values.insert(values.end(), value, value + parts(*view));
    }
    *view = {values.data(), joined.n * parts(*view), 0, parts(*view), view->complex};
  }
  run(joined, false);
  pass.m %= rows;
  if (pass.m == 0) return;
  for (auto* view : full_views(pass)) *view = offset(*view, 0, joined.m * rows, 0);
  run(pass, false);
}

template <typename Pass>
Grid grid_of(const Pass& pass, bool features_are_rows) {
  if (features_are_rows) {
    return {pass.groups, Axis(pass.m, 1, ceil_div(kTaskElements, pass.n)),
            Axis(pass.n, 16, kTaskElements)};
  }
  constexpr int64_t kBands = 256, kLeastRows = 32, kMostRows = 4096;
  const int64_t rows = std::max({kLeastRows, kTaskElements / pass.n, ceil_div(pass.m, kBands)});
  return {pass.groups, Axis(pass.m, 1, at_most(kMostRows, rows)), Axis(pass.n, 16, kPassCols)};
}

template <typename Real, template <typename> typename Pass>
Threads threads_of(const Pass<Real>& pass, Threads threads) {
  return threads_for(0.75 * sizeof(Real) * kWorkPerAccess * pass.groups * pass.m * pass.n, threads);
}

// Runs one part of a backward pass, and adds its sums to totals[group][sum][feature].
template <typename Real>
void run_part(const ActivationBackward<Real>& b, bool by_row, Threads threads, int64_t features,
              std::vector<double>& totals) {
  const auto& kernels = active<ElementwiseKernels<Real>>();
  const Grid grid = grid_of(b, by_row);
  // Each band across the features has sums of its own.
  const int64_t bands = (by_row ? grid.cols : grid.rows).pieces;
  const int64_t width = by_row ? b.m : b.n, pitch = round_up(width, 16);
  std::unique_ptr<Real[]> sums(totals.empty() ? nullptr
                                              : new Real[b.groups * bands * kSums * pitch]);
  const auto sums_of = [&](int64_t group, int64_t band) {
    return sums.get() + (group * bands + band) * kSums * pitch;
  };
  for_each_task(grid.count(), threads_of(b, threads), [&](int64_t task) {
    const Block block = grid[task];
    const int64_t band = (by_row ? task : task / grid.cols.pieces) % bands;
    (by_row ? kernels.backward_by_row : kernels.backward_by_column)(
        b, block, sums ? sums_of(block.group, band) + (by_row ? block.row : block.col) : nullptr,
        pitch);
  });

  const int wanted = b.dparameter.data ? kSums : b.dbias.data ? 2 : 0;
  for (int64_t group = 0; group < b.groups; ++group) {
    for (int s = 0; s < wanted; ++s) {
      double* total = &totals[(group * kSums + s) * features];
      for (int64_t band = 0; band < bands; ++band) {
        for (int64_t first = 0; first < width; first += features) {
          const Real* sum = sums_of(group, band) + s * pitch + first;
          for (int64_t i = 0; i < features; ++i) total[i] += sum[i];
        }
      }
    }
  }
}

}  // namespace

template <typename Real>
void run(const ActivationForward<Real>& forward, Threads threads) {
  in_parts(forward, [&](const ActivationForward<Real>& part, bool features_are_rows) {
    const Grid grid = grid_of(part, features_are_rows);
    const auto kernel = active<ElementwiseKernels<Real>>().forward;
    for_each_task(grid.count(), threads_of(part, threads),
                  [&](int64_t task) { kernel(part, grid[task]); });
  });
}

template <typename Real>
void run(const ActivationBackward<Real>& b, Threads threads) {
  std::vector<double> totals(b.dbias.data || b.dparameter.data ? b.groups * kSums * b.n : 0);
  in_parts(b, [&](const ActivationBackward<Real>& part, bool features_are_rows) {
    run_part(part, features_are_rows, threads, b.n, totals);
  });
  for (int s = 0; s < kSums; ++s) {
    const ViewOf<Real>& out = s < 2 ? b.dbias : b.dparameter;
    for (int64_t group = 0; out.data && s % 2 < parts(out) && group < b.groups; ++group) {
      for (int64_t i = 0; i < b.n; ++i) {
        offset(out, group, 0, i).data[s % 2] = totals[(group * kSums + s) * b.n + i];
      }
    }
  }
}

template void run(const ActivationForward<float>&, Threads);
template void run(const ActivationForward<double>&, Threads);
template void run(const ActivationBackward<float>&, Threads);
template void run(const ActivationBackward<double>&, Threads);

}  // namespace cplx
