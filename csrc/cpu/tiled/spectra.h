// One task's DFTs: from images and weights to spectra, and back.
#pragma once

#include <algorithm>

#include "../conv/planning.h"
#include "tiling.h"

namespace cplx {

// Spectra in a task's scratch memory, with room for the given numbers of blocks and items.
class HeldSpectra : public Spectra {
 public:
  HeldSpectra(const Tiling& t, Scratch& scratch, int64_t blocks, int64_t items, int planes,
              int frequencies)
      : Spectra{scratch.take<float>(frequencies * t.frequency_stride(blocks, items, planes)),
                t.frequency_stride(blocks, items, planes), items * planes * t.width, counts_},
        item_stride(planes * t.width) {}
  HeldSpectra(const HeldSpectra&) = delete;

  // Says which blocks they are: block_at(first), and those that follow.
  void hold(int64_t first, int64_t count, auto block_at) {
    blocks = count;
    for (int i = 0; i < count; ++i) counts_[i] = block_at(first + i).count;
  }
  float* at(int64_t block, int64_t item) const {
    return data + block * block_stride + item * item_stride;
  }

  Spectra from(int64_t frequency) const {
    Spectra later = *this;
    return later.data += frequency * frequency_stride, later;
  }

  const int64_t item_stride;

 private:
  int counts_[kMostHeldBlocks];
};

// The strip of an image of that size which three progressions, one for each axis, select.
inline Strip strip_of(const Indices& size, const Progression& plane, Progression rows,
                      const Progression& cols) {
  rows.first = (plane.first * size[1] + rows.first) * size[2], rows.step *= size[2];
  if (plane.low == plane.high) rows.high = rows.low;
  return {.rows = rows, .cols = cols};
}

// Calls visit(row, col, index) for each pixel of a strip that exists.
inline void for_each_pixel(const Strip& s, auto visit) {
  for (int64_t row = s.rows.low; row < s.rows.high; ++row) {
    const int64_t start = s.rows.at(row);
    for (int64_t col = s.cols.low; col < s.cols.high; ++col)
      visit(row, col, start + s.cols.at(col));
  }
}

// The taps that a part and a phase join.
inline Strip window_of(const Tiling& t, const Indices& part, const Indices& phase) {
  const auto along = [&](int i) { return t.axes[i].window(part[i], phase[i]); };
  return strip_of(t.window_size, along(0), along(1), along(2));
}

inline Strip sources_of(const Tiling& t, const TileRun& run, const Indices& part) {
  const TileAxis* a = t.axes;
  return strip_of(t.source_size, a[0].source(run.first[0], part[0], 1),
                  a[1].source(run.first[1], part[1], a[1].size),
                  a[2].source(run.first[2], part[2], run.count * a[2].outputs + a[2].taps - 1));
}

inline Strip targets_of(const Tiling& t, const TileRun& run, const Indices& phase,
                        bool interleaved = false) {
  const TileAxis* a = t.axes;
  const int64_t count = run.count * a[2].outputs;
  return strip_of(t.target_size, a[0].target(run.first[0], phase[0], 1),
                  a[1].target(run.first[1], phase[1], a[1].outputs),
                  interleaved ? a[2].interleaved_target(run.first[2], count)
                              : a[2].target(run.first[2], phase[2], count));
}

// Cuts a grid further, until the threads have like shares. A task repeats the DFTs of what it
// shares with others, so the side that is longer, in tiles or channels, is cut.
inline void share_tiles(Grid& grid, int64_t row_unit, int64_t col_unit, int threads) {
  const auto uneven = [&] { return 8 * round_up(grid.count(), threads) > 9 * grid.count(); };
  while (uneven() && (grid.rows.room() || grid.cols.room())) {
    ++(grid.rows.room() * row_unit > grid.cols.room() * col_unit ? grid.rows : grid.cols).pieces;
  }
}

// Windows that have been transformed along one axis: [frequency][item][column].
struct HalfWindows {
  const float* cells;
  int64_t pitch;
  int items, low, cols, channels;
};

// Source pixels take the forward DFT. All else takes the backward one, whether it is an operand or
// the result, since the index of a source pixel is the sum of a target's and a tap's.
class Transforms {
 public:
  Transforms(const Tiling& t, Scratch& scratch)
      : t_(t),
        rows_(t.axes[1]),
        cols_(t.axes[2]),
        cell_(2 * t.width),
        cells_(scratch.take<float>(kStripFloats)) {}

  // Tiles [first, first + count) of one block of an operand. `squares`, unless null, is a cell to
  // which those of the pixels are added.
  void of_image(const ViewOf<float>& image, bool source, const ChannelBlock& block, int64_t first,
                int64_t count, const HeldSpectra& to, int64_t to_block, float* squares = nullptr) {
    for_each_run(first, count, 1, [&](const TileRun& run, int64_t item) {
      const Strip strip = placed(
          source ? sources_of(t_, run, block.piece) : targets_of(t_, run, {}), block.count, 0);
      kernels_.gather(offset(image, run.sample, block.first, 0), strip,
                      source ? 1 : 1.0f / t_.frequencies);
      if (squares) kernels_.add_squares(strip, squares);
      down_columns(strip, !source);
      kernels_.transform({strip.cells,
                          to.at(to_block, item),
                          {rows_.size, strip.pitch, cols_.size * to.frequency_stride},
                          {run.count, cols_.outputs * cell_, to.item_stride},
                          {cols_.size, cell_, to.frequency_stride},
                          0,
                          source ? cols_.size : cols_.outputs,
                          block.count,
                          !source,
                          true});
    });
  }

  // The first half of the DFTs of the windows that join two blocks: down their columns.
  HalfWindows halve(const WeightBlock& weight, const ChannelBlock& source, const Indices& phase,
                    float* cells) const {
    const Strip window = window_of(t_, source.piece, phase);
    const Progression &rows = window.rows, &cols = window.cols;
    const int64_t count = rows.low < rows.high ? cols.existing() : 0;
    const int64_t tap = count ? rows.at(rows.low) + cols.at(cols.low) : 0;
    const int64_t pitch = (source.count * count | 1) * cell_;
    kernels_.transform({weight.cells + (source.first * weight.taps + tap) * cell_,
                        cells,
                        {source.count, weight.taps * cell_, count * cell_},
                        {count, cols.step * cell_, cell_},
                        {rows_.size, rows.step * cell_, pitch},
                        int(rows.low),
                        int(rows.high),
                        weight.channels,
                        true});
    return {cells, pitch, source.count, int(cols.low), int(count), weight.channels};
  }

  // The second half, for one row of frequencies.
  void complete(const HalfWindows& w, int row, const HeldSpectra& spectra, int64_t block,
                int64_t item) const {
    kernels_.transform({w.cells + row * w.pitch,
                        spectra.at(block, item),
                        {1},
                        {w.items, w.cols * cell_, spectra.item_stride},
                        {cols_.size, cell_, spectra.frequency_stride},
                        w.low,
                        w.low + w.cols,
                        w.channels,
                        true,
                        true});
  }

  // Takes tiles of a block, and of those that are written together with it, through the epilogue.
  void to_image(const HeldSpectra& from, int64_t from_block, const ChannelBlock& block,
                int64_t first, int64_t count, const EpilogueOf<float>& epilogue) {
    const int64_t together = t_.together;
    for_each_run(first, count, together, [&](const TileRun& run, int64_t item) {
      const Strip strip = placed(targets_of(t_, run, block.piece, together > 1), block.count,
                                 (cols_.taps - 1) * together);
      // Each tile overwrites the results that wrapped round in the one before it.
      for (int64_t phase = 0; phase < together; ++phase) {
        along_rows(from, from.at(from_block + phase, item), run.count, strip, phase, together);
      }
      down_columns(strip, true);
      kernels_.scatter(epilogue, run.sample, block.first, strip);
    });
  }

  // A whole tile, which for a weight has the window in its corner.
  Strip to_tile(const HeldSpectra& from, int64_t from_block, int64_t item) {
    const Strip strip = placed(
        {.rows = {0, 0, 0, rows_.size, rows_.size}, .cols = {0, 0, 0, cols_.size, cols_.size}},
        from.channels[from_block], 0);
    along_rows(from, from.at(from_block, item), 1, strip, 0, 1);
    down_columns(strip, true);
    return strip;
  }

 private:
  // In floats. A strip stays in L2 rather than L1, since long lines are quicker to read.
  static constexpr int64_t kLongStrip = 48 << 10;

  void for_each_run(int64_t first, int64_t count, int64_t together, auto visit) const {
    const int64_t cols = kLongStrip / (rows_.size * cell_ * together);
    const int64_t most = at_least(1, (cols - cols_.taps) / cols_.outputs);
    for (int64_t item = 0; item < count;) {
      const TileRun run = t_.run_at(first + item, at_most(most, count - item));
      visit(run, item), item += run.count;
    }
  }

  Strip placed(Strip strip, int channels, int64_t spare_cols) const {
    strip.cells = cells_, strip.channels = channels, strip.rows.count = rows_.size;
    strip.pitch = ((strip.cols.count + spare_cols) | 1) * cell_;
    return strip;
  }

  void down_columns(const Strip& s, bool backward) const {
    if (rows_.size == 1) return;
    float* first = s.cells + s.cols.low * cell_;
    // Columns that do not exist are zeros, or are not wanted.
    kernels_.transform({first,
                        first,
                        {1},
                        {s.cols.existing(), cell_, cell_},
                        {rows_.size, s.pitch, s.pitch},
                        0,
                        rows_.size,
                        s.channels,
                        backward});
  }

  void along_rows(const HeldSpectra& from, const float* first, int64_t tiles, const Strip& s,
                  int64_t phase, int64_t phases) const {
    kernels_.transform({first,
                        s.cells + phase * cell_,
                        {rows_.size, cols_.size * from.frequency_stride, s.pitch},
                        {tiles, from.item_stride, cols_.outputs * phases * cell_},
                        {cols_.size, from.frequency_stride, phases * cell_},
                        0,
                        cols_.size,
                        s.channels,
                        true});
  }

  const TileKernels<float>& kernels_ = active<TileKernels<float>>();
  const Tiling& t_;
  const TileAxis &rows_, &cols_;
  const int64_t cell_;
  float* const cells_;
};

}  // namespace cplx
