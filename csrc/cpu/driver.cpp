// Plans the products; one driver for every instruction set.
// Whatever decides the order of a sum depends on the shapes alone, never on the thread count.
#include <algorithm>
#include <bit>
#include <memory>

#include "tasks.h"

namespace cplx {
namespace {

double work_of(const Product& p) {
  const double m = p.m, n = p.n, k = p.k, halves = p.x.complex && p.w.complex ? 1 : 0.67;
  return p.groups * (m * n * k * halves + kWorkPerAccess * (m * n + m * k + n * k));
}

// z^T = w x^T, which turns a product with few columns into one with few rows.
Product with_sides_swapped(Product p) {
  std::swap(p.m, p.n);
  std::swap(p.x, p.w);
  for (View* view : {&p.bias, &p.parameter, &p.y, &p.z}) *view = transposed(*view);
  return p;
}

// Runs `p` once for each of `splits` ranges of its depth, with a result for each.
void run_tasks(Product p, int64_t splits, int64_t result_pitch, Threads threads) {
  if (p.n <= kSkinnyRows && p.n < p.m) p = with_sides_swapped(p);
  const Kernels& kernels = active_kernels();
  const bool skinny = p.m <= kSkinnyRows;
  const auto kernel = skinny ? kernels.skinny_product : kernels.blocked_product;
  threads = threads_for(work_of(p), threads);
  Grid grid{p.groups * splits, Axis(p.m, kernels.tile_rows, kBlockRows),
            Axis(p.n, kernels.tile_cols, skinny ? kStreamCols : kBlockCols)};
  grid.share_among(threads.count);
  Axis depth(p.k, 16, 16);
  depth.pieces = splits;

  for_each_task(grid.count(), threads, [&](int64_t task) {
    Block block = grid[task];
    const int64_t split = block.group / p.groups;
    block.group %= p.groups;
    Product part = p;
    part.k = depth.length(split);
    part.x = offset(p.x, 0, 0, depth.start(split));
    part.w = offset(p.w, 0, 0, depth.start(split));
    part.y.data += split * result_pitch;
    kernel(part, block, thread_workspace());
  });
}

// A small result of a deep product, such as a weight gradient, has too few blocks to share out,
// and cutting them smaller would pack each operand many times. Its depth is cut instead.
int64_t depth_splits(const Product& p) {
  constexpr int64_t kMostSplits = 32, kLeastDepth = 384, kMostPartialSums = 1 << 19;
  const int64_t by_depth = p.k / std::max({kLeastDepth, 3 * p.m, 3 * p.n});
  const int64_t splits = std::min({kMostSplits, by_depth, kMostPartialSums / (p.m * p.n)});
  return p.groups == 1 && splits > 1 ? std::bit_floor(uint64_t(splits)) : 1;
}

}  // namespace

void run(const Product& p, Threads threads) {
  const int64_t splits = depth_splits(p);
  if (splits == 1) return run_tasks(p, 1, 0, threads);

  const int64_t pitch = 2 * p.m * p.n;
  const auto partial_sums = std::make_unique_for_overwrite<float[]>(splits * pitch);
  Product parts = p;
  parts.bias = parts.parameter = parts.z = {};
  parts.y = {partial_sums.get(), 0, 2 * p.n, 2};
  if (p.activation != Activation::kReal) parts.activation = Activation::kIdentity;
  run_tasks(parts, splits, pitch, threads);

  // Adding the parts is itself a product, with a row of ones, and so it ends in the epilogue like
  // any other. Each row of the result is one of its groups.
  float one = 1;
  Product total = p;
  total.groups = p.m, total.m = 1, total.k = splits;
  total.x = {&one, 0, 0, 0, false};
  total.w = {partial_sums.get(), 2 * p.n, 2, pitch};
  for (View* view : {&total.bias, &total.parameter, &total.y, &total.z}) {
    view->group_stride = view->row_stride;
  }
  run_tasks(total, 1, 0, threads);
}

void run(const Modewise& m, Threads threads) {
  int64_t modes = 1;
  for (const int64_t size : m.mode_sizes) modes *= size;
  // As many modes a task as fit, since the longer the runs, the faster memory streams.
  const int64_t elements = at_most(kModeBlockP, round_up(m.p, 4)) * at_most(kModeBlockR, m.r);
  Grid grid{1, Axis(m.p, 4, kModeBlockP),
            Axis(modes, 16, at_most(kModeBlockModes, kModeBlockElements / elements))};
  const double p = m.p, q = m.q, r = m.r;
  threads = threads_for(modes * (p * q * r + kWorkPerAccess * (p * q + p * r + q * r)), threads);
  grid.share_among(threads.count);
  const Kernels& kernels = active_kernels();
  for_each_task(grid.count(), threads,
                [&](int64_t task) { kernels.modewise(m, grid[task], thread_workspace()); });
}

}  // namespace cplx
