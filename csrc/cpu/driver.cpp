// Cuts a problem into tasks and hands them to threads; one driver for every instruction set.
// Whatever decides the order of a sum depends on the shapes alone, never on the thread count.
#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>

#include "kernels.h"

namespace cplx {
namespace {

// Work is counted in complex multiply-adds of a large product. Each thread must get this much, some
// 10 microseconds, or waking it costs more than it gives.
constexpr double kWorkPerThread = 4e5;
// Reading or writing an element of memory is worth this many.
constexpr int kWorkPerAccess = 10;

Threads threads_for(double work, Threads threads) {
  threads.count = std::clamp<double>(work / kWorkPerThread, 1, threads.count);
  return threads;
}

// Calls task(0) ... task(count - 1). Threads take the next one as they come free.
template <typename Task>
void for_each_task(int64_t count, Threads threads, const Task& task) {
  struct Queue {
    const Task& task;
    const int64_t count;
    std::atomic<int64_t> next = 0;
  } queue{task, count};
  const auto drain = [](int64_t, int64_t, void* context) {
    auto& queue = *static_cast<Queue*>(context);
    for (int64_t i; (i = queue.next.fetch_add(1, std::memory_order_relaxed)) < queue.count;) {
      queue.task(i);
    }
  };
  const int workers = at_most(threads.count, count);
  workers > 1 ? threads.run(workers, drain, &queue) : drain(0, 1, &queue);
}

// One axis of the result, cut into pieces that differ by at most one step.
struct Axis {
  int64_t size, step, pieces;

  Axis(int64_t size, int64_t step, int64_t limit)
      : size(size), step(step), pieces(ceil_div(steps(), limit / step)) {}
  int64_t steps() const { return ceil_div(size, step); }
  int64_t start(int64_t piece) const { return at_most(size, steps() * piece / pieces * step); }
  int64_t length(int64_t piece) const { return start(piece + 1) - start(piece); }
  // The size of a piece, or 0 if they cannot get smaller.
  int64_t room() const { return pieces < steps() ? size / pieces : 0; }
};

struct Grid {
  int64_t groups;
  Axis rows, cols;

  int64_t count() const { return groups * rows.pieces * cols.pieces; }

  Block operator[](int64_t i) const {
    const int64_t col = i % cols.pieces, row = i / cols.pieces % rows.pieces;
    return {i / cols.pieces / rows.pieces, rows.start(row), cols.start(col), rows.length(row),
            cols.length(col)};
  }

  // Cuts the longer side further, until the tasks share out evenly or are many.
  void share_among(int threads) {
    while (count() % threads != 0 && count() < 8 * threads && (rows.room() || cols.room())) {
      ++(rows.room() > cols.room() ? rows : cols).pieces;
    }
  }
};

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

void run(const ActivationBackward& b, Threads threads) {
  constexpr int64_t kMostBands = 64, kLeastBandRows = 32, kLeastBandElements = 1 << 13;
  const int64_t band_rows =
      std::max({kLeastBandRows, kLeastBandElements / b.n, ceil_div(b.m, kMostBands)});
  const Grid grid{b.groups, Axis(b.m, 1, band_rows), Axis(b.n, 16, kStreamCols)};

  // Three rows of column sums for each band of rows, added up below in a fixed order.
  const int64_t bands = grid.rows.pieces, pitch = round_up(b.n, 16);
  const auto sums = std::make_unique_for_overwrite<float[]>(b.groups * bands * 3 * pitch);
  const Kernels& kernels = active_kernels();
  threads = threads_for(3.0 * kWorkPerAccess * b.groups * b.m * b.n, threads);
  for_each_task(grid.count(), threads, [&](int64_t task) {
    const Block block = grid[task];
    float* band = sums.get() + task / grid.cols.pieces * 3 * pitch;
    kernels.activation_backward(b, block, band + block.col, pitch);
  });

  for (int64_t group = 0; group < b.groups; ++group) {
    float* total = sums.get() + group * bands * 3 * pitch;
    for (int64_t band = 1; band < bands; ++band) {
      for (int64_t i = 0; i < 3 * pitch; ++i) total[i] += total[band * 3 * pitch + i];
    }
    for (int64_t col = 0, i = group * b.n; col < b.n; ++col, ++i) {
      if (b.dbias) b.dbias[2 * i] = total[col], b.dbias[2 * i + 1] = total[pitch + col];
      if (b.dparameter) b.dparameter[i] = total[2 * pitch + col];
    }
  }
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
