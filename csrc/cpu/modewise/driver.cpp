// Plans the per-mode product.
#include <memory>

#include "../runtime/tasks.h"
#include "kernels.h"

namespace cplx {
namespace {

// A longer sum is taken in halves, which keeps its rounding error from growing with its length.
constexpr int64_t kLongestSum = 32 * kModeBlockR;

template <typename Real>
void run_in_halves(Modewise<Real> m, int64_t reals, Threads threads) {
  const auto second_half = std::make_unique_for_overwrite<Real[]>(reals);
  Modewise<Real> second = m;
  m.r /= 2, second.r -= m.r;
  second.a.matrix = offset(m.a.matrix, 0, 0, m.r);
  second.b.matrix = offset(m.b.matrix, 0, m.r, 0);
  second.out.data = second_half.get();
  run(m, threads);
  run(second, threads);
  const Axis pieces(reals, 16, 1 << 15);
  threads = threads_for(double(kWorkPerAccess) * reals, threads);
  for_each_task(pieces.pieces, threads, [&](int64_t task) {
    const int64_t end = pieces.start(task + 1);
    for (int64_t i = pieces.start(task); i < end; ++i) m.out.data[i] += second_half[i];
  });
}

}  // namespace

template <typename Real>
void run(const Modewise<Real>& m, Threads threads) {
  int64_t modes = 1;
  for (const int64_t size : m.mode_sizes) modes *= size;
  if (m.r > kLongestSum) return run_in_halves(m, m.p * m.q * modes * parts(m.out), threads);

  // As many modes a task as fit, since the longer the runs, the faster memory streams.
  const int64_t bytes =
      2 * sizeof(Real) * at_most(kModeBlockP, round_up(m.p, 4)) * at_most(kModeBlockR, m.r);
  Grid grid{1, Axis(m.p, 4, kModeBlockP),
            Axis(modes, 16, at_most(kModeBlockModes, kModeBlockBytes / bytes))};
  const double p = m.p, q = m.q, r = m.r;
  threads = threads_for(modes * (p * q * r + kWorkPerAccess * (p * q + p * r + q * r)), threads);
  // Runs of modes get no shorter than a few cache lines, and then the output channels are cut.
  Axis outputs(m.q, 4, round_up(m.q, 4));
  const int64_t blocks = grid.rows.pieces * ceil_div(modes, 32);
  grid.groups = outputs.pieces = at_most(outputs.steps(), ceil_div(threads.count, blocks));
  grid.share_among(threads.count);
  const auto kernel = active<ModewiseKernels<Real>>().modewise;
  for_each_task(grid.count(), threads, [&](int64_t task) {
    const Block block = grid[task];
    Modewise<Real> part = m;
    part.q = outputs.length(block.group);
    part.b.matrix = offset(m.b.matrix, 0, 0, outputs.start(block.group));
    part.out = offset(m.out, 0, 0, outputs.start(block.group));
    kernel(part, block, thread_workspace());
  });
}

template void run(const Modewise<float>&, Threads);
template void run(const Modewise<double>&, Threads);

}  // namespace cplx
