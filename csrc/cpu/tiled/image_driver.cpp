// A convolution by tiles whose result is an image. A task takes some tiles and target channels, and
// transforms all that they need. The order of each sum depends on the shapes alone.
#include "image_guard.h"
#include "spectra.h"

namespace cplx {
namespace {

void run_task(const Convolution<float>& c, const Tiling& t, const BlockedWeight& weight,
              const Block& task) {
  const auto& kernels = active<TileKernels<float>>();
  const int64_t tiles = task.rows, padded = round_up(tiles, kernels.row_step);
  const int in_a_row = t.axes[2].size;
  Scratch scratch(kWorkspaceBytes);
  Transforms transforms(t, scratch);
  HeldSpectra pixels(t, scratch, t.held_sources, padded, 3, t.frequencies);
  HeldSpectra sums(t, scratch, task.cols, padded, 2, t.frequencies);
  // The windows' DFTs are completed a row of frequencies at a time, so that they stay in L2.
  HeldSpectra windows(t, scratch, task.cols, t.held_sources * t.width, 3, in_a_row);
  float* const half_cells = scratch.take<float>(t.held_sources * task.cols * t.half_windows_size());
  HalfWindows halves[kMostHeldBlocks][kMostHeldBlocks];
  windows.hold(task.col, task.cols, [&](int64_t i) { return t.target_block(i); });
  const ViewOf<float> image =
      offset(c.operands[c.result == kWide ? kNarrow : kWide], 0, task.group * t.source_channels, 0);

  // The product rounds its rows up. Stale values there could be subnormal, and so slow.
  for (int64_t i = 0; i < t.held_sources * t.frequencies && padded > tiles; ++i) {
    std::fill_n(pixels.at(i / t.frequencies, tiles) + i % t.frequencies * pixels.frequency_stride,
                (padded - tiles) * pixels.item_stride, 0);
  }
  for (int64_t first = 0; first < t.source_blocks; first += t.held_sources) {
    pixels.hold(first, at_most(t.held_sources, t.source_blocks - first),
                [&](int64_t i) { return t.source_block(i); });
    for (int64_t i = 0; i < pixels.blocks; ++i) {
      const ChannelBlock source = t.source_block(first + i);
      transforms.of_image(image, true, source, task.row, tiles, pixels, i);
      for (int64_t j = 0; j < task.cols; ++j) {
        const ChannelBlock target = t.target_block(task.col + j);
        halves[j][i] =
            transforms.halve(weight.block(task.group, target.first), source, target.piece,
                             half_cells + (i * task.cols + j) * t.half_windows_size());
      }
    }
    for (int row = 0; row < t.axes[1].size; ++row) {
      for (int64_t j = 0; j < task.cols; ++j) {
        for (int64_t i = 0, item = 0; i < pixels.blocks; item += pixels.channels[i++]) {
          transforms.complete(halves[j][i], row, windows, j, item);
        }
      }
      kernels.multiply({pixels.from(row * in_a_row), windows, sums.from(row * in_a_row), in_a_row,
                        int(tiles), false, first > 0});
    }
  }

  const EpilogueOf<float> epilogue = with_views(c.epilogue, [&](const ViewOf<float>& view) {
    return offset(view, 0, task.group * t.target_channels, 0);
  });
  for (int64_t j = 0; j < task.cols; j += t.together) {
    transforms.to_image(sums, j, t.target_block(task.col + j), task.row, tiles, epilogue);
  }
}

}  // namespace

bool run_tiled_image(const Convolution<float>& c, const Tiling& t, Threads threads) {
  const BlockedWeight weight(c, t, threads);
  const auto doubtful = doubtful_pixels(c, t, weight, threads);
  if (!doubtful) return false;

  // Under some strides there are pixels that no tap reaches.
  for (int i = 0; c.result == kWide && i < kSpatialAxes; ++i) {
    if (t.axes[i].phases == c.axes[i].stride) continue;
    float zero[2] = {};
    finish_samples(c, 0, c.batch, {zero}, threads);
    break;
  }

  Grid grid{c.groups, Axis(t.tiles, active<TileKernels<float>>().tile_rows, t.held_tiles),
            Axis(t.target_blocks, t.together, t.held_targets)};
  share_tiles(grid, 1, t.width, threads.count);
  for_each_task(grid.count(), threads, [&](int64_t i) { run_task(c, t, weight, grid[i]); });

  for (int64_t i = 0; i < c.groups * t.phases; ++i) {
    sum_directly(c, i / t.phases, t.phase(i % t.phases), (*doubtful)[i], threads);
    census().resummed += (*doubtful)[i].size() * t.target_channels;
  }
  return true;
}

}  // namespace cplx
