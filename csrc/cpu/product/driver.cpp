// Plans the products; one driver for every instruction set.
// Whatever decides the order of a sum depends on the shapes alone, never on the thread count.
#include <algorithm>
#include <bit>
#include <memory>

#include "../runtime/tasks.h"
#include "kernels.h"

namespace cplx {
namespace {

template <typename Real>
double work_of(const ProductOf<Real>& p) {
  const double m = p.m, n = p.n, k = p.k, halves = p.x.complex && p.w.complex ? 1 : 0.67;
  return sizeof(Real) / 4 * p.groups *
         (m * n * k * halves + kWorkPerAccess * (m * n + m * k + n * k));
}

// z^T = w x^T, which turns a product with few columns into one with few rows.
template <typename Real>
ProductOf<Real> with_sides_swapped(ProductOf<Real> p) {
  std::swap(p.m, p.n);
  std::swap(p.x, p.w);
  p.epilogue = with_views(p.epilogue, transposed<Real>);
  return p;
}

// The narrow kernel needs enough rows to repay setting out the weight. Dot products beat it on very
// few columns, and packing does on a full vector of them, unless the product is shallow.
template <typename Real>
bool suits_narrow(const ProductOf<Real>& p, int lanes) {
  const bool at_its_best = p.n > kSkinnyRows && 2 * p.n <= lanes;
  return p.m >= 96 && p.n > 2 && p.n <= lanes && p.k <= (at_its_best ? kNarrowDepth : 32);
}

// A task's packed weights take under half of this processor's L2. Below half of the set's widest
// block, packing x again for each would cost more than that saves.
template <typename Real>
int64_t block_cols(const ProductKernels<Real>& kernels) {
  const int64_t fit = level2_bytes() * 9 / 20 / (3 * sizeof(Real) * kernels.block_depth);
  return std::clamp<int64_t>(fit, kernels.block_cols / 2, kernels.block_cols);
}

// Runs `p` once for each of `splits` ranges of its depth, with a result for each.
template <typename Real>
void run_tasks(ProductOf<Real> p, int64_t splits, int64_t result_pitch, Threads threads) {
  const auto& kernels = active<ProductKernels<Real>>();
  const bool narrow = suits_narrow(p, kernels.tile_cols / 2);
  if (!narrow && p.n <= kSkinnyRows && p.n < p.m) p = with_sides_swapped(p);
  const bool skinny = p.m <= kSkinnyRows;
  const auto kernel = narrow ? kernels.narrow : skinny ? kernels.skinny : kernels.packed;
  threads = threads_for(work_of(p), threads);
  Grid grid{p.groups * splits, Axis(p.m, kernels.tile_rows, kernels.block_rows),
            Axis(p.n, kernels.tile_cols, skinny ? kSkinnyCols : block_cols(kernels))};
  grid.share_among(threads.count);
  Axis depth(p.k, 16, 16);
  depth.pieces = splits;

  for_each_task(grid.count(), threads, [&](int64_t task) {
    Block block = grid[task];
    const int64_t split = block.group / p.groups;
    block.group %= p.groups;
    ProductOf<Real> part = p;
    part.k = depth.length(split);
    part.x = offset(p.x, 0, 0, depth.start(split));
    part.w = offset(p.w, 0, 0, depth.start(split));
    part.epilogue.y.data += split * result_pitch;
    kernel(part, block, thread_workspace());
  });
}

// A small result of a deep product, such as a weight gradient, has too few blocks to share out,
// and cutting them smaller would pack each operand many times. Its depth is cut instead.
template <typename Real>
int64_t depth_splits(const ProductOf<Real>& p) {
  constexpr int64_t kMostParts = 64, kLeastDepth = 256, kMostPartialSums = 1 << 20;
  const int64_t by_depth = p.k / std::max({kLeastDepth, 3 * p.m, 3 * p.n});
  const int64_t most = std::min(kMostParts, kMostPartialSums / (p.m * p.n)) / p.groups;
  return std::bit_floor(uint64_t(at_least(1, at_most(most, by_depth))));
}

}  // namespace

template <typename Real>
void run(const ProductOf<Real>& p, Threads threads) {
  const int64_t splits = depth_splits(p);
  if (splits == 1) return run_tasks(p, 1, 0, threads);

  const int64_t size = 2 * p.m * p.n, pitch = p.groups * size;
  const auto partial_sums = std::make_unique_for_overwrite<Real[]>(splits * pitch);
  ProductOf<Real> unfinished = p;
  unfinished.epilogue = {.y = {partial_sums.get(), size, 2 * p.n, 2}};
  run_tasks(unfinished, splits, pitch, threads);

  // Adding the parts is itself a product, with a row of ones, and so it ends in the epilogue like
  // any other. Each row of the result is one of its groups.
  threads = threads_for(double(kWorkPerAccess) * splits * pitch, threads);
  Grid grid{p.groups, Axis(p.m, 1, p.m), Axis(1, 1, 1)};
  grid.share_among(threads.count);
  for_each_task(grid.count(), threads, [&](int64_t task) {
    const Block block = grid[task];
    Real one = 1;
    ProductOf<Real> total = p;
    total.groups = block.rows, total.m = 1, total.k = splits;
    total.x = {&one, 0, 0, 0, false};
    total.w = {partial_sums.get() + block.group * size + block.row * 2 * p.n, 2 * p.n, 2, pitch};
    total.epilogue = with_views(p.epilogue, [&](ViewOf<Real> view) {
      view = offset(view, block.group, block.row, 0);
      view.group_stride = view.row_stride;
      return view;
    });
    run_tasks(total, 1, 0, {1});
  });
}

template void run(const ProductOf<float>&, Threads);
template void run(const ProductOf<double>&, Threads);

}  // namespace cplx
