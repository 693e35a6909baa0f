// Convolution by tiles. The DFT turns a tile's convolution into one multiplication for each
// frequency, which over all channels and tiles is a matrix product. A tile of 8x8 pixels under a
// 3x3 window gives 6x6 results for 64 multiplications, where the direct sums take 324.
//
// That needs a short, dense window, so each axis is first brought to that form:
//
//   Dilation       Results that are `spacing` apart read the same pixels, so they share a tile.
//   Stride         Taps that are `period` apart read the same pixels. Each such set of taps is a
//                  part, whose pixels count as further source channels. In a transposed convolution
//                  it is a phase of the result instead, and counts as further channels of that.
//   Long windows   are cut into several parts. So an axis that is not transformed at all, such as
//                  a volume's depth, has a part for each tap.
//
// The weight's gradient has the geometry of the plain convolution, and sums over the tiles.
#pragma once

#include "../conv/routes.h"
#include "kernels.h"

namespace cplx {

class TileAxis {
 public:
  TileAxis() = default;
  TileAxis(const SpatialAxis& axis, bool transposed, int size, int taps);

  int size, taps, outputs;  // of a tile
  int64_t tiles, in_a_row;  // in all, and how many follow each other in the image
  int64_t parts, phases;

  // `count` pixels from a tile's first on, and the taps that a part and a phase join.
  Progression source(int64_t tile, int64_t part, int64_t count) const;
  Progression target(int64_t tile, int64_t phase, int64_t count) const;
  Progression window(int64_t part, int64_t phase) const;
  // The pixels of all phases, which must be adjacent.
  Progression interleaved_target(int64_t tile, int64_t count) const;

 private:
  int64_t corner(int64_t tile) const;

  SpatialAxis axis_;
  bool transposed_;
  int64_t period_, spacing_, first_;
};

// Up to `width` channels, in one part or phase.
struct ChannelBlock {
  int64_t first;
  int count;
  Indices piece;
};

// Adjacent tiles of the innermost axis.
struct TileRun {
  int64_t sample;
  Indices first;
  int64_t count;
};

struct Tiling {
  TileAxis axes[kSpatialAxes];
  int width, frequencies;
  int64_t tiles, parts, phases;
  int64_t source_channels, target_channels, source_blocks, target_blocks;  // in each group
  Indices source_size, target_size, window_size;
  int64_t together;  // phases of the innermost axis that are written at once

  // A task holds the spectra of this many tiles and blocks at a time.
  int64_t held_tiles, held_sources, held_targets;
  int64_t splits;  // of the tiles, for a weight
  double cost;

  // The tiling that should be quickest, from the shapes alone. Its cost is infinite if none fits.
  static Tiling choose(const Convolution<float>& c);

  Indices part(int64_t index) const;
  Indices phase(int64_t index) const;
  ChannelBlock source_block(int64_t index) const;
  ChannelBlock target_block(int64_t index) const;
  // The longest run from a tile on, of at most `most` tiles.
  TileRun run_at(int64_t tile, int64_t most) const;

  // The floats that the HalfWindows of two blocks take.
  int64_t half_windows_size() const {
    return axes[1].size * (at_most(width, source_channels) * axes[2].taps | 1) * 2 * width;
  }
  // The floats of one frequency in Spectra of that shape. An odd number of cache lines keeps the
  // frequencies in different sets.
  int64_t frequency_stride(int64_t blocks, int64_t items, int planes) const {
    return round_up(blocks * items * planes * width, 16) | 16;
  }
};

// Each returns false if its guard refuses, and the result must then be found in another way.
bool run_tiled_image(const Convolution<float>& c, const Tiling& t, Threads threads);
bool run_tiled_weight(const Convolution<float>& c, const Tiling& t, Threads threads);

// A task's scratch memory has room for a strip, and the rest is for spectra.
constexpr int kMostHeldBlocks = 16;
constexpr int64_t kStripFloats = 72 << 10;
constexpr int64_t kSpectraFloats = kWorkspaceBytes / sizeof(float) - kStripFloats;

}  // namespace cplx
