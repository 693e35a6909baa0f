// Plans the weight's gradient: dot products of the narrow image's channels with patches of the
// wide. Whatever decides the order of a sum depends on the shapes alone, never on the thread count.
#include <cmath>

#include "planning.h"

namespace cplx {
namespace {

template <typename Real>
double cost(const Convolution<Real>& c, const Layout& l, bool channels_last) {
  const double weights = c.narrow_channels * c.wide_channels * l.taps;
  const double repacks = ceil_div(c.wide_channels, channels_that_fit<Real>(l.channel_size));
  const double packing =
      c.wide_channels * l.packing_cost(channels_last) + repacks * c.narrow_channels * 2 * l.lanes;
  // Each sum over a block ends in a reduction across the lanes.
  return l.blocks * (weights * (1.5 * ceil_div(l.lanes, 16) + 12) + packing + kTaskCost);
}

// Blocks are shared out among tasks only where the channels alone give too few.
int64_t splits_of(const Layout& layout, int64_t tasks, int64_t weights) {
  constexpr int64_t kEnoughTasks = 64, kLeastLanes = 2048, kMostPartialSums = 1 << 20;
  const int64_t most = std::min({layout.blocks, layout.blocks * layout.lanes / kLeastLanes,
                                 kMostPartialSums / weights, ceil_div(kEnoughTasks, tasks)});
  return most > 1 ? most / 2 * 2 : 1;
}

}  // namespace

template <typename Real>
DirectPlan DirectWeight<Real>::plan(const Convolution<Real>& c) {
  const bool channels_last = !has_dense_rows(c.operands[kWide]);
  Layout l(c.batch, c.axes, false);
  l.choose(kMostLanes * 4 / sizeof(Real),
           [&](const Layout& l) { return cost(c, l, channels_last); });
  const double weights = c.narrow_channels * c.wide_channels * l.taps;
  const double repacks = ceil_div(c.wide_channels, channels_that_fit<Real>(l.channel_size));
  const double vectors = weights * l.blocks * ceil_div(l.lanes, vector_lanes<Real>());
  const bool all = c.operands[kWide].complex && c.operands[kNarrow].complex && !c.real_part;
  const double products = vectors * ((all ? 1.95 : 1.3) + 2.7 / c.narrow_channels);
  const double packing = 0.3 * c.wide_channels * l.packing_cost(channels_last) +
                         repacks * (3 * c.narrow_channels * l.lanes + 77 * l.copies +
                                    4 * channels_last * l.channel_size);
  const double total =
      c.groups * (products + l.blocks * (11 * weights + packing + 800) + 11 * weights);
  return {total, std::move(l)};
}

template <typename Real>
bool DirectWeight<Real>::run(const Convolution<Real>& c, const Layout& layout, Threads threads) {
  const ViewOf<Real>&wide = c.operands[kWide], &narrow = c.operands[kNarrow];
  // A task takes some groups, or a rectangle of one group's channels, for a range of blocks.
  const int64_t fit = channels_that_fit<Real>(layout.channel_size);
  const int64_t together =
      at_most(at_least(1, fit / c.wide_channels),
              groups_at_once(c.groups, std::max(c.narrow_channels, c.wide_channels)));
  Grid grid{ceil_div(c.groups, together), Axis(c.narrow_channels, kNarrowStrip, 6 * kNarrowStrip),
            Axis(c.wide_channels, fit < 8 ? 1 : 8, fit)};
  const int64_t row_length = c.wide_channels * layout.taps;
  const int64_t weights = c.groups * c.narrow_channels * row_length;
  Axis blocks(layout.blocks, 1, 1);
  blocks.pieces = splits_of(layout, grid.count(), weights);

  // Cutting the channels further repeats the packing, so it is only for threads that would be idle.
  // Three products are allowed for a set of wide channels at a time, so only the narrow ones are
  // cut.
  while (blocks.pieces * grid.count() < threads.count && together == 1 && grid.rows.room()) {
    ++grid.rows.pieces;
  }

  const ViewOf<Real>& result = c.epilogue.y;
  const int64_t reals = weights * parts(result);
  const auto partial_sums = std::make_unique_for_overwrite<Real[]>((blocks.pieces - 1) * reals);
  const bool with_sum =
      wide.complex && narrow.complex && !c.real_part && row_length >= 16 && c.narrow_channels > 2;
  const int64_t narrow_size = round_up(layout.lanes, 16) | 16;
  const auto kernel = active<ConvKernels<Real>>().weight;

  std::atomic<bool> finite = true;
  for_each_task(blocks.pieces * grid.count(), threads, [&](int64_t index) {
    const Block block = grid[index % grid.count()];
    const int64_t split = index / grid.count(), group = block.group * together;
    const int64_t groups = at_most(together, c.groups - group), rows = groups * block.rows;
    const int64_t capacity = groups * block.cols, length = block.cols * layout.taps;
    const int64_t wide_reals = patch_reals(capacity, layout.channel_size);
    const int64_t narrow_reals = patch_reals(kNarrowStrip, narrow_size);
    const int64_t pitch = round_up(length, 16), sums = 4 * rows * pitch;
    Scratch scratch((wide_reals + narrow_reals + sums) * sizeof(Real));
    Real *wide_planes = scratch.take<Real>(wide_reals),
         *narrow_planes = scratch.take<Real>(narrow_reals);

    WeightTask<Real> task{.first = group * c.narrow_channels + block.row,
                          .wide_first = group * c.wide_channels + block.col,
                          .wide_channels = c.wide_channels,
                          .narrow_channels = c.narrow_channels,
                          .places = layout.phases[0].places.data(),
                          .taps = layout.taps,
                          .real_part = c.real_part,
                          .guarded = sizeof(Real) == 8 || c.precision == Precision::kHighest,
                          .sums = scratch.take<Real>(sums),
                          .sums_pitch = pitch};
    task.last = task.first + rows, task.wide_last = task.wide_first + capacity;
    std::fill_n(task.sums, sums, 0);
    thread_local std::vector<Segment> sources, targets;
    for (int64_t i = blocks.start(split); i < blocks.start(split + 1); ++i) {
      layout.sources(i, sources);
      task.lanes = layout.targets(i, 0, targets);
      Patches<Real> of_wide{wide,           layout.inner().step, layout.channel_size,
                            capacity,       wide_planes,         with_sum,
                            all_of(sources)};
      Patches<Real> of_narrow{narrow,        1,        narrow_size,    kNarrowStrip,
                              narrow_planes, with_sum, all_of(targets)};
      kernel(task, of_wide, of_narrow);
    }

    Real* out = split ? &partial_sums[(split - 1) * reals] : result.data;
    int all_finite = 1;
    for (int64_t row = 0; row < rows; ++row) {
      Real* to = out + ((task.first + row) * row_length + block.col * layout.taps) * parts(result);
      const Real* from = task.sums + 4 * row * pitch;
      for (int64_t i = 0; i < length; ++i) {
        *to++ = from[i];
        if (result.complex) *to++ = from[pitch + i];
        all_finite &= std::isfinite(from[i] - from[pitch + i]);
      }
    }
    if (!all_finite) finite = false;
  });

  in_pieces(blocks.pieces > 1 ? reals : 0, blocks.pieces, threads,
            [&](int64_t first, int64_t last) {
              for (int64_t split = 1; split < blocks.pieces; ++split) {
                for (int64_t i = first; i < last; ++i)
                  result.data[i] += partial_sums[(split - 1) * reals + i];
              }
            });
  return finite;
}

template struct DirectWeight<float>;
template struct DirectWeight<double>;

}  // namespace cplx
