// The weight's gradient by tiles. A task takes some source and target channels, over one split of
// the tiles. The order of each sum depends on the shapes alone.
#include <cmath>

#include "spectra.h"
#include "weight_guard.h"

namespace cplx {
namespace {

class TiledWeight {
 public:
  TiledWeight(const Convolution<float>& c, const Tiling& t, Threads threads)
      : c_(c),
        t_(t),
        threads_(threads),
        cell_(2 * t.width),
        taps_(volume(t.window_size)),
        pitch_((taps_ + t.parts) * cell_),
        sums_(aligned<float>(t.splits * c.groups * t.target_blocks * t.source_channels * pitch_)),
        squares_(t.splits * c.groups * (t.source_blocks + t.target_blocks) * cell_) {}

  bool run() {
    Grid grid{t_.splits * c_.groups, Axis(t_.source_blocks, 1, t_.held_sources),
              Axis(t_.target_blocks, 1, t_.held_targets)};
    share_tiles(grid, 1, 1, threads_.count);
    for_each_task(grid.count(), threads_, [&](int64_t i) { add_tiles(grid[i]); });

    const std::vector<Squares> wide = channel_squares(true), narrow = channel_squares(false);
    const auto lopsided = [](const std::vector<Squares>& channels) {
      Squares all;
      for (const Squares& each : channels) all.re += each.re, all.im += each.im;
      return all.lopsided();
    };
    if (strict() && lopsided(wide) && lopsided(narrow)) return false;

    WeightGuard guard(c_, wide, narrow);
    std::atomic<bool> failed = false;
    const Grid pieces{c_.groups, Axis(t_.source_channels, 1, 8), Axis(t_.target_blocks, 1, 1)};
    for_each_task(pieces.count(), threads_, [&](int64_t i) {
      if (!failed && !finish(pieces[i], guard)) failed = true;
    });
    return !failed;
  }

 private:
  bool strict() const { return c_.precision == Precision::kHighest; }

  // A cell for each tap, and then one with the peaks of each part. A share is a split of a group.
  float* sums_of(int64_t share, int64_t block, int64_t channel) const {
    return &sums_[((share * t_.target_blocks + block) * t_.source_channels + channel) * pitch_];
  }

  float* squares_of(int64_t share, bool source, int64_t block) {
    const int64_t first = share * (t_.source_blocks + t_.target_blocks);
    return &squares_[(first + (source ? 0 : t_.source_blocks) + block) * cell_];
  }

  void add_tiles(const Block& task) {
    // The spectra's sums are moved out this often, so that none grows long.
    constexpr int kMostTurns = 48;
    const int64_t split = task.group / c_.groups, group = task.group % c_.groups;
    Scratch scratch(kWorkspaceBytes);
    Transforms transforms(t_, scratch);
    HeldSpectra wide(t_, scratch, task.rows, t_.held_tiles, 3, t_.frequencies);
    HeldSpectra narrow(t_, scratch, task.cols, t_.held_tiles, 3, t_.frequencies);
    HeldSpectra sums(t_, scratch, task.cols, task.rows * t_.width, 2, t_.frequencies);
    const auto source_block = [&](int64_t i) { return t_.source_block(i); };
    const auto target_block = [&](int64_t i) { return t_.target_block(i); };
    wide.hold(task.row, task.rows, source_block);
    narrow.hold(task.col, task.cols, target_block), sums.hold(task.col, task.cols, target_block);
    const ViewOf<float> x = offset(c_.operands[kWide], 0, group * t_.source_channels, 0);
    const ViewOf<float> y = offset(c_.operands[kNarrow], 0, group * t_.target_channels, 0);

    const int64_t last = t_.tiles * (split + 1) / t_.splits;
    for (int64_t tile = t_.tiles * split / t_.splits, turn = 0; tile < last; ++turn) {
      const int64_t tiles = at_most(t_.held_tiles, last - tile);
      for (int64_t i = 0; i < task.rows; ++i) {
        transforms.of_image(x, true, source_block(task.row + i), tile, tiles, wide, i,
                            task.col ? nullptr : squares_of(task.group, true, task.row + i));
      }
      for (int64_t j = 0; j < task.cols; ++j) {
        transforms.of_image(y, false, target_block(task.col + j), tile, tiles, narrow, j,
                            task.row ? nullptr : squares_of(task.group, false, task.col + j));
      }
      kernels_.multiply(
          {wide, narrow, sums, t_.frequencies, int(tiles), true, turn % kMostTurns > 0});
      tile += tiles;
      if (tile == last || (turn + 1) % kMostTurns == 0) {
        move_out(task, sums, transforms, turn < kMostTurns);
      }
    }
  }

  void move_out(const Block& task, const HeldSpectra& sums, Transforms& transforms,
                bool fresh) const {
    for (int64_t i = 0; i < task.rows; ++i) {
      const ChannelBlock source = t_.source_block(task.row + i);
      const Strip window = window_of(t_, source.piece, {});
      for (int64_t j = 0; j < task.cols; ++j) {
        for (int channel = 0; channel < source.count; ++channel) {
          const Strip tile = transforms.to_tile(sums, j, i * t_.width + channel);
          float* to = sums_of(task.group, task.col + j, source.first + channel);
          for_each_pixel(window, [&](int64_t row, int64_t col, int64_t tap) {
            const float* from = tile.cells + row * tile.pitch + col * cell_;
            float* total = to + tap * cell_;
            if (fresh) return void(std::copy_n(from, cell_, total));
            for (int k = 0; k < cell_; ++k) total[k] += from[k];
          });
          float* peaks = to + (taps_ + (task.row + i) % t_.parts) * cell_;
          if (fresh) std::fill_n(peaks, cell_, 0);
          kernels_.raise_to_peaks(tile, peaks);
        }
      }
    }
  }

  std::vector<Squares> channel_squares(bool source) {
    const int64_t channels = source ? t_.source_channels : t_.target_channels;
    // The target's pixels were divided by the size of a tile.
    const double scale = source ? 1.0 / t_.parts : double(t_.frequencies) * t_.frequencies;
    std::vector<Squares> all(c_.groups * channels);
    for (int64_t share = 0; share < t_.splits * c_.groups; ++share) {
      for (int64_t i = 0; i < (source ? t_.source_blocks : t_.target_blocks); ++i) {
        const ChannelBlock block = source ? t_.source_block(i) : t_.target_block(i);
        const float* cell = squares_of(share, source, i);
        Squares* to = &all[share % c_.groups * channels + block.first];
        for (int k = 0; k < block.count; ++k) {
          to[k].re += scale * cell[k], to[k].im += scale * cell[t_.width + k];
        }
      }
    }
    return all;
  }

  // Adds up the splits for some source channels and one target block, and guards the result.
  bool finish(const Block& piece, WeightGuard& guard) const {
    const ChannelBlock target = t_.target_block(piece.col);
    const int width = t_.width;
    for (int64_t channel = piece.row; channel < piece.row + piece.rows; ++channel) {
      float* total = sums_of(piece.group, piece.col, channel);
      // The splits round independently, so their peaks add as squares.
      double peaks[kTileLanes] = {};
      for (int64_t split = 0; split < t_.splits; ++split) {
        const float* from = sums_of(split * c_.groups + piece.group, piece.col, channel);
        for (int64_t i = 0; split && i < taps_ * cell_; ++i) total[i] += from[i];
        float largest[kTileLanes] = {};
        for (int64_t i = taps_ * cell_; i < pitch_; i += width) {
          for (int k = 0; k < width; ++k) largest[k] = std::max(largest[k], from[i + k]);
        }
        for (int k = 0; k < width; ++k) peaks[k] += double(largest[k]) * largest[k];
      }

      float least[kTileLanes], largest[kTileLanes] = {}, sums[kTileLanes] = {};
      std::fill_n(least, kTileLanes, INFINITY);
      for (const float* cell = total; cell < total + taps_ * cell_; cell += cell_) {
        for (int k = 0; k < width; ++k) {
          const float re = std::abs(cell[k]), im = std::abs(cell[width + k]),
                      size = re > im ? re : im;
          least[k] = least[k] < size ? least[k] : size,
          largest[k] = largest[k] > size ? largest[k] : size;
          sums[k] += re + im;
        }
      }
      for (int k = 0; k < target.count; ++k) {
        const int64_t row = piece.group * t_.target_channels + target.first + k;
        auto* taps = reinterpret_cast<std::complex<float>*>(c_.epilogue.y.data) +
                     (row * t_.source_channels + channel) * taps_;
        for (int64_t i = 0, count = taps_; i < count; ++i)
          taps[i] = {total[2 * i * width + k], total[(2 * i + 1) * width + k]};
        const float peak = std::max<float>(largest[k], std::sqrt(peaks[k]));
        if (!std::isfinite(sums[k]) ||
            (strict() &&
             !guard.check(piece.group * t_.source_channels + channel, row, least[k], peak, taps))) {
          return false;
        }
      }
    }
    return true;
  }

  const TileKernels<float>& kernels_ = active<TileKernels<float>>();
  const Convolution<float>& c_;
  const Tiling& t_;
  const Threads threads_;
  const int64_t cell_, taps_, pitch_;
  const Aligned<float> sums_;
  std::vector<float> squares_;  // a cell for each share and block
};

}  // namespace

bool run_tiled_weight(const Convolution<float>& c, const Tiling& t, Threads threads) {
  return TiledWeight(c, t, threads).run();
}

}  // namespace cplx
