// Chooses the tile, and how much a task holds at once, by an estimate of the time.
#include <algorithm>
#include <numeric>
#include <vector>

#include "tiling.h"

namespace cplx {
namespace {

// For each size, the cuts of the window that leave a tile at least a third of its pixels as
// results.
std::vector<TileAxis> candidates(const SpatialAxis& a, bool transposed) {
  const int64_t dense_taps = ceil_div(a.taps, a.stride / std::gcd(a.stride, a.dilation));
  std::vector<TileAxis> all{{a, transposed, 1, 1}};
  for (const int size : kDftSizes) {
    const int64_t fewest = ceil_div(dense_taps, at_least(1, (2 * size + 2) / 3));
    for (const int64_t cuts : {fewest, ceil_div(dense_taps, at_least(1, size / 2))}) {
      const int taps = ceil_div(dense_taps, cuts);
      if (taps > 1 && (all.back().size != size || all.back().taps != taps)) {
        all.push_back({a, transposed, size, taps});
      }
    }
  }
  return all;
}

Tiling tiling_of(const Convolution<float>& c, const TileAxis& rows, const TileAxis& cols,
                 int width) {
  const bool transposed = c.result == kWide;
  Tiling t{.axes = {{c.axes[0], transposed, 1, 1}, rows, cols},
           .width = width,
           .frequencies = rows.size * cols.size,
           .tiles = c.batch,
           .parts = 1,
           .phases = 1,
           .source_channels = transposed ? c.narrow_channels : c.wide_channels,
           .target_channels = transposed ? c.wide_channels : c.narrow_channels};
  for (int i = 0; i < kSpatialAxes; ++i) {
    t.tiles *= t.axes[i].tiles, t.parts *= t.axes[i].parts, t.phases *= t.axes[i].phases;
    (transposed ? t.target_size : t.source_size)[i] = c.axes[i].wide;
    (transposed ? t.source_size : t.target_size)[i] = c.axes[i].narrow;
    t.window_size[i] = c.axes[i].taps;
  }
  t.source_blocks = ceil_div(t.source_channels, width) * t.parts;
  t.target_blocks = ceil_div(t.target_channels, width) * t.phases;
  const SpatialAxis& inner = c.axes[2];
  const bool adjacent = inner.dilation == 1 && cols.phases == inner.stride && inner.stride <= 4;
  t.together = adjacent ? cols.phases : 1;
  t.splits = 1;
  return t;
}

// Enough tasks for many threads, if each still has enough tiles to repay its inverse DFTs and the
// sums of all are not large.
int64_t splits_of(const Convolution<float>& c, const Tiling& t) {
  constexpr int64_t kMostSplits = 32, kLeastTiles = 96, kMostPartialSums = 1 << 19;
  const int64_t weights =
      c.groups * t.target_blocks * t.width * t.source_channels * (volume(t.window_size) + t.parts);
  const int64_t most = std::min({kMostSplits, t.tiles / kLeastTiles, kMostPartialSums / weights});
  return most > 1 ? most / 2 * 2 : 1;
}

double cost_of(const Convolution<float>& c, const Tiling& t, const TileKernels<float>& k) {
  const int lanes = k.width / 2;
  const bool weight = c.result == kWeight;
  const double f = t.frequencies, tiles = t.tiles;
  const double source_vectors = ceil_div(t.source_channels, lanes) * t.parts;
  const double target_vectors = ceil_div(t.target_channels, lanes) * t.phases;
  const double sources = t.source_channels * t.parts;
  // A block of one vector takes two thirds of the time of one of two.
  const double columns = target_vectors + (2 * t.target_blocks - target_vectors) / 3;
  const double tile_turns = weight ? ceil_div(ceil_div(t.tiles, t.splits), t.held_tiles) * t.splits
                                   : ceil_div(t.tiles, t.held_tiles);
  const double source_turns = ceil_div(t.source_blocks, t.held_sources);
  const double target_turns = ceil_div(t.target_blocks, t.held_targets);

  const double rows =
      weight ? round_up(t.source_channels, k.row_step) * t.parts : round_up(t.tiles, k.row_step);
  const double products =
      f * rows * columns *
      (weight ? 1.8 * tiles + 9 * tile_turns : 1.8 * sources + 12 * source_turns);

  // For one vector of one tile: a DFT, and that with the moving of its pixels.
  const auto pass = [](const TileAxis& a) { return a.size == 1 ? 0 : a.size > 8 ? 1.3 : 1.0; };
  const double dft = f * (pass(t.axes[1]) + pass(t.axes[2]));
  const double run = 330.0 / at_most(t.axes[2].in_a_row, t.held_tiles);
  const double tile = (weight ? 38 * f + 2 * dft : 14 * f + 8 * dft) + run;
  const double images =
      tiles * tile * (source_vectors * target_turns + target_vectors * (weight ? source_turns : 1));
  const double windows = sources * target_vectors *
                         (weight ? 4.5 * dft * t.splits
                                 : tile_turns * (6.6 * f + 22 * t.axes[1].size * t.axes[2].taps));

  const double weights = t.source_channels * t.target_channels * volume(t.window_size);
  const double guard = weight ? weights * (21 + 14 * t.splits)
                              : 9 * weights +
                                    3.0 * c.batch * volume(t.source_size) * t.source_channels +
                                    110 * tiles * t.parts * t.phases * t.axes[1].size;
  return c.groups * (products + images + windows + guard) + 5000;
}

// Calls visit(t) with each way of filling a task's scratch memory that is worth trying.
void for_each_holding(Tiling t, bool weight, const TileKernels<float>& k, auto visit) {
  // An image's operands stay in L2 at this depth. More turns than this would lose accuracy.
  constexpr int64_t kImageDepth = 32, kMostTurns = 256, kMostTiles = 72;
  const int64_t padding = 3 * 32 * t.frequencies, layer = t.frequencies * t.width;
  const auto each_even = [](int64_t total, int64_t step, int64_t most, auto with) {
    for (int64_t limit = step, last = 0; limit <= most && last < total; limit += step) {
      const int64_t piece = even_piece(total, limit, step);
      if (piece != last) with(last = piece);
    }
  };
  each_even(t.target_blocks, t.together, kMostHeldBlocks, [&](int64_t targets) {
    each_even(
        t.source_blocks, 1, weight ? kMostHeldBlocks : kImageDepth / t.width, [&](int64_t sources) {
          t.held_targets = targets, t.held_sources = sources;
          // What each pair of blocks takes, and then each tile.
          const int64_t pair = weight
                                   ? 2 * t.width * layer
                                   : 3 * t.width * layer / t.axes[1].size + t.half_windows_size();
          const int64_t tile = (3 * sources + (weight ? 3 : 2) * targets) * layer;
          const int64_t fit = (kSpectraFloats - padding - sources * targets * pair) / tile;
          const int64_t step = weight ? 1 : k.tile_rows;
          const int64_t most = at_most(fit, kMostTiles) / step * step;
          if (most < 6 || (!weight && t.source_blocks > kMostTurns * sources)) return;
          t.held_tiles = even_piece(ceil_div(t.tiles, t.splits), most, step);
          visit(t);
        });
  });
}

}  // namespace

Tiling Tiling::choose(const Convolution<float>& c) {
  const auto& kernels = active<TileKernels<float>>();
  Tiling best{.cost = kNever};
  for (const TileAxis& rows : candidates(c.axes[1], c.result == kWide)) {
    for (const TileAxis& cols : candidates(c.axes[2], c.result == kWide)) {
      Tiling tiling = tiling_of(c, rows, cols, kernels.width);
      // The guard trusts few results that have few terms.
      const int64_t terms = tiling.source_channels * volume(tiling.window_size) / tiling.phases;
      if (tiling.frequencies == 1 || (c.result != kWeight && terms < 32)) continue;
      if (c.result == kWeight) tiling.splits = splits_of(c, tiling);
      for_each_holding(tiling, c.result == kWeight, kernels, [&](const Tiling& t) {
        const double cost = cost_of(c, t, kernels);
        if (cost < best.cost) best = t, best.cost = cost;
      });
    }
  }
  return best;
}

}  // namespace cplx
