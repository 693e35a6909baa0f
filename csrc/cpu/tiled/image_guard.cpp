#include "image_guard.h"

#include <cmath>

#include "spectra.h"

namespace cplx {
namespace {

// Where no part of a row exceeds 1 in norm, a result's rounding error stays below these multiples
// of the root mean square over its tile of a pixel's norm, and of its sum of moduli. The second
// covers channels whose errors all point the same way. They are given in units of the contract's
// 1e-5.
constexpr float kErrorByNorm = 0.1, kErrorBySum = 0.05;
// The levels, for a part of one tap. The low one suits sparse pixels, and the high one quiet ones.
constexpr float kLevelsOfOneTap[kLevels] = {0.06, 0.27};
// Beyond these, sums of squares or the spectra could underflow or overflow.
constexpr float kLeastSquares = 1e-30, kLeastRow = 1e-18, kLargestRow = 1e12;
// A pixel that is summed directly costs more than on the direct route.
constexpr double kMostDoubtful = 0.25;

struct Bound {
  float levels[kLevels], shortfalls[kLevels];
};

// As three products ask, tiles need parts of like size: they too mix the two.
bool is_balanced(float re, float im) { return re <= 4 * im && im <= 4 * re; }

class Guard {
 public:
  Guard(const Convolution<float>& c, const Tiling& t, const BlockedWeight& weight, Threads threads)
      : c_(c),
        t_(t),
        weight_(weight),
        threads_(threads),
        strict_(c.precision == Precision::kHighest) {}

  // False if the weight does not suit tiles.
  bool measure_weight() {
    const int64_t channels = t_.source_channels, blocks = weight_.blocks(), cell = 2 * t_.width;
    std::vector<float> by_row(c_.groups * blocks * cell),
        by_column(c_.groups * blocks * 2 * channels);
    const auto block = [&](int64_t i) { return weight_.block(i / blocks, i % blocks * t_.width); };
    for_each_task(c_.groups * blocks, threads_, [&](int64_t i) {
      kernels_.sum_magnitudes(block(i), &by_row[i * cell], &by_column[i * 2 * channels]);
    });
    for (int64_t i = 0; i < c_.groups * blocks * t_.width; ++i) {
      const float *row = &by_row[i / t_.width * cell + i % t_.width], sum = row[0] + row[t_.width];
      if (sum != 0 && !(sum > kLeastRow && sum < kLargestRow)) return false;
      if (strict_ && !is_balanced(row[0], row[t_.width])) return false;
    }
    scales_.assign(c_.groups * channels + t_.width, 1);
    if (!strict_) return true;

    std::vector<float> inverses(c_.groups * channels);
    for (int64_t group = 0; group < c_.groups; ++group) {
      float *scales = &scales_[group * channels], largest = kLeastRow;
      for (int64_t i = 0; i < channels; ++i) {
        float re = 0, im = 0;
        for (int64_t b = group * blocks; b < (group + 1) * blocks; ++b) {
          re += by_column[2 * (b * channels + i)], im += by_column[2 * (b * channels + i) + 1];
        }
        if (!is_balanced(re, im)) return false;
        largest = std::max(largest, scales[i] = re + im);
      }
      for (int64_t i = 0; i < channels; ++i) {
        scales[i] /= largest;
        inverses[group * channels + i] = scales[i] > kLeastSquares ? 1 / scales[i] : 0;
      }
    }

    std::vector<Bound> by_block(c_.groups * blocks * t_.phases);
    for_each_task(by_block.size(), threads_, [&](int64_t task) {
      const int64_t i = task / t_.phases;
      by_block[task] = bound_of(block(i), &by_row[i * cell], &inverses[i / blocks * channels],
                                t_.phase(task % t_.phases));
    });
    bounds_.resize(c_.groups * t_.phases);
    for (size_t i = 0; i < by_block.size(); ++i) {
      Bound& bound = bounds_[i / t_.phases / blocks * t_.phases + i % t_.phases];
      for (int j = 0; j < kLevels; ++j) {
        bound.levels[j] = by_block[i].levels[j];
        bound.shortfalls[j] = std::max(bound.shortfalls[j], std::sqrt(by_block[i].shortfalls[j]));
      }
    }
    return true;
  }

  void measure_pixels() {
    constexpr int64_t kAtOnce = 1024;
    const int64_t pixels = volume(t_.source_size), pieces = ceil_div(pixels, kAtOnce);
    const ViewOf<float>& image = c_.operands[c_.result == kWide ? kNarrow : kWide];
    pitch_ = round_up(pixels, kLargestDft);
    sizes_ = std::make_unique_for_overwrite<float[]>(2 * c_.groups * c_.batch * pitch_);
    for_each_task(c_.groups * c_.batch * pieces, threads_, [&](int64_t task) {
      const int64_t first = task % pieces * kAtOnce, sample = task / pieces % c_.batch;
      const int64_t group = task / pieces / c_.batch, channel = group * t_.source_channels;
      float* sums = sums_of(group, sample) + first;
      kernels_.measure_pixels(offset(image, sample, channel, first), t_.source_channels,
                              at_most(kAtOnce, pixels - first), &scales_[channel], sums,
                              sums + pitch_);
    });
  }

  std::optional<std::vector<std::vector<Pixel>>> find_doubtful() const {
    const int64_t pieces = ceil_div(t_.tiles, kRun);
    const int64_t most = kMostDoubtful * c_.groups * c_.batch * volume(t_.target_size);
    std::vector<Strip> windows;
    for (int64_t i = 0; i < t_.phases * t_.parts; ++i) {
      windows.push_back(window_of(t_, t_.part(i % t_.parts), t_.phase(i / t_.parts)));
    }
    std::vector<std::vector<Found>> found(c_.groups * pieces);
    std::atomic<int64_t> count = 0;
    for_each_task(found.size(), threads_, [&](int64_t task) {
      const int64_t first = task % pieces * kRun, last = at_most(t_.tiles, first + kRun);
      for (int64_t tile = first; tile < last && count <= most;) {
        const TileRun run = t_.run_at(tile, at_most(kMostCols / t_.axes[2].size, last - tile));
        check(task / pieces, run, windows.data(), found[task]), tile += run.count;
      }
      if (!found[task].empty()) count += found[task].size();
    });
    if (count > most) return {};
    std::vector<std::vector<Pixel>> lists(c_.groups * t_.phases);
    for (size_t task = 0; task < found.size(); ++task) {
      for (const auto& [phase, pixel] : found[task]) {
        lists[task / pieces * t_.phases + phase].push_back(pixel);
      }
    }
    return lists;
  }

 private:
  static constexpr int kRun = 32, kMostCols = 256;
  using Rows = float[kLargestDft][kMostCols];
  struct Found {
    int64_t phase;
    Pixel pixel;
  };

  float* sums_of(int64_t group, int64_t sample) const {
    return &sizes_[2 * (group * c_.batch + sample) * pitch_];
  }

  // With the shortfalls squared.
  Bound bound_of(const WeightBlock& block, const float* by_row, const float* inverses,
                 const Indices& phase) const {
    std::vector<int64_t> taps, ends;
    int64_t longest = 1;
    for (int64_t part = 0; part < t_.parts; ++part) {
      const int64_t before = taps.size();
      for_each_pixel(window_of(t_, t_.part(part), phase),
                     [&](int64_t, int64_t, int64_t tap) { taps.push_back(tap); });
      ends.push_back(taps.size()), longest = at_least(longest, ends.back() - before);
    }
    Shortfall query{inverses, taps.data(), ends.data(), t_.parts};
    Bound bound{};
    for (int i = 0; i < kLevels; ++i) {
      bound.levels[i] = query.levels[i] = kLevelsOfOneTap[i] / std::sqrt(float(longest));
    }
    kernels_.find_shortfalls(block, by_row, query, bound.shortfalls);
    return bound;
  }

  // Adds to `totals` the sums of `values` under a window, for each result of the run.
  void add_windows(const Rows& values, const Strip& window, int cols, Rows& totals) const {
    const int rows = t_.axes[1].outputs, reach = cols + t_.axes[2].taps - 1;
    for (int row = 0; row < rows && window.rows.low < window.rows.high; ++row) {
      float down[kMostCols];
      std::copy_n(values[row + window.rows.low], reach, down);
      for (int64_t tap = window.rows.low + 1; tap < window.rows.high; ++tap) {
        for (int i = 0; i < reach; ++i) down[i] += values[row + tap][i];
      }
      for (int64_t tap = window.cols.low; tap < window.cols.high; ++tap) {
        for (int i = 0; i < cols; ++i) totals[row][i] += down[i + tap];
      }
    }
  }

  void check(int64_t group, const TileRun& run, const Strip* windows,
             std::vector<Found>& found) const {
    const TileAxis &down = t_.axes[1], &across = t_.axes[2];
    const int cols = run.count * across.outputs;
    Rows sums, squares, window_sums, window_squares;
    // For each column of the run, over its rows and parts.
    float by_norm[kMostCols] = {}, by_sum[kMostCols] = {}, peak[kMostCols] = {};
    for (int64_t phase = 0; phase < t_.phases; ++phase) {
      for (int row = 0; row < down.outputs; ++row) {
        std::fill_n(window_sums[row], cols, 0), std::fill_n(window_squares[row], cols, 0);
      }
      for (int64_t part = 0; part < t_.parts; ++part) {
        if (phase == 0 || t_.parts > 1) {
          const Strip s = sources_of(t_, run, t_.part(part));
          for (int row = 0; row < down.size; ++row) {
            std::fill_n(sums[row], s.cols.count, 0), std::fill_n(squares[row], s.cols.count, 0);
          }
          const float* from = sums_of(group, run.sample);
          for_each_pixel(s, [&, pitch = pitch_](int64_t row, int64_t col, int64_t pixel) {
            sums[row][col] = from[pixel], squares[row][col] = from[pitch + pixel];
          });
          for (int row = 0; phase == 0 && row < down.size; ++row) {
            for (int i = 0; i < s.cols.count; ++i) {
              by_norm[i] += squares[row][i], by_sum[i] += sums[row][i] * sums[row][i];
              peak[i] = std::max(peak[i], sums[row][i]);
            }
          }
        }
        if (!strict_) continue;
        add_windows(sums, windows[phase * t_.parts + part], cols, window_sums);
        add_windows(squares, windows[phase * t_.parts + part], cols, window_squares);
      }

      // What each result's sum of |x||w| must reach. No sum reaches NaN.
      float needed[kMostCols];
      for (int first = 0; first < cols; first += across.outputs) {
        float norms = 0, totals = 0, largest = 0;
        for (int i = first; i < first + across.size; ++i) {
          norms += by_norm[i], totals += by_sum[i], largest = std::max(largest, peak[i]);
        }
        const bool in_range = std::isfinite(norms) && (norms > kLeastSquares || largest == 0);
        const float error = std::max(kErrorByNorm * std::sqrt(norms / t_.frequencies),
                                     kErrorBySum * std::sqrt(totals * t_.parts / t_.frequencies));
        std::fill_n(needed + first, across.outputs, !in_range ? NAN : strict_ ? error : 0);
      }
      const Bound bound = strict_ ? bounds_[group * t_.phases + phase] : Bound{};
      const auto reaches = [&](int64_t row, int64_t col) {
        const float norm = std::sqrt(window_squares[row][col]);
        int enough = 0;
        for (int i = 0; i < kLevels; ++i) {
          enough |=
              bound.levels[i] * window_sums[row][col] - bound.shortfalls[i] * norm >= needed[col];
        }
        return enough;
      };
      const Strip targets = targets_of(t_, run, t_.phase(phase));
      int all = 1;
      for_each_pixel(targets, [&](int64_t row, int64_t col, int64_t) { all &= reaches(row, col); });
      if (all) continue;
      for_each_pixel(targets, [&](int64_t row, int64_t col, int64_t pixel) {
        if (!reaches(row, col)) found.push_back({phase, {run.sample, pixel}});
      });
    }
  }

  const TileKernels<float>& kernels_ = active<TileKernels<float>>();
  const Convolution<float>& c_;
  const Tiling& t_;
  const BlockedWeight& weight_;
  const Threads threads_;
  const bool strict_;               // else only the range of the values matters
  std::vector<float> scales_;       // of each source channel
  std::vector<Bound> bounds_;       // for each group and phase
  std::unique_ptr<float[]> sizes_;  // for each group and sample: the pixels' sums, then squares
  int64_t pitch_;
};

}  // namespace

BlockedWeight::BlockedWeight(const Convolution<float>& c, const Tiling& t, Threads threads)
    : t_(t),
      blocks_(ceil_div(t.target_channels, t.width)),
      block_size_(t.source_channels * volume(t.window_size) * 2 * t.width),
      cells_(aligned<float>(c.groups * blocks_ * block_size_)) {
  // The weight is read as an image, whose channels are the target's and whose lines are windows.
  const int64_t taps = volume(t.window_size), row = c.wide_channels * taps;
  const bool transposed = c.result == kWide;
  const int64_t lines = transposed ? t.source_channels : 1, length = transposed ? taps : row;
  ViewOf<float> image = c.operands[kWeight];
  image.group_stride = 2 * c.narrow_channels * row, image.row_stride = 2 * length,
  image.col_stride = 2;
  for_each_task(c.groups * blocks_, threads, [&](int64_t i) {
    const int64_t group = i / blocks_, first = i % blocks_ * t.width;
    active<TileKernels<float>>().gather(offset(image, group, first, 0),
                                        {&cells_[i * block_size_],
                                         length * 2 * t.width,
                                         block(group, first).channels,
                                         {0, row, 0, lines, lines},
                                         {0, 1, 0, length, length}},
                                        1.0f / t.frequencies);
  });
}

WeightBlock BlockedWeight::block(int64_t group, int64_t first) const {
  return {&cells_[(group * blocks_ + first / t_.width) * block_size_],
          int(at_most(t_.width, t_.target_channels - first)), t_.source_channels,
          volume(t_.window_size)};
}

std::optional<std::vector<std::vector<Pixel>>> doubtful_pixels(const Convolution<float>& c,
                                                               const Tiling& t,
                                                               const BlockedWeight& weight,
                                                               Threads threads) {
  Guard guard(c, t, weight, threads);
  if (!guard.measure_weight()) return {};
  guard.measure_pixels();
  return guard.find_doubtful();
}

}  // namespace cplx
