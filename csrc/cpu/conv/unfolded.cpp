// The route that writes the patches out, some at a time, and leaves the rest to the matrix product.
// It costs the taps times the narrow pixels and no more, so it suits windows that span most of an
// axis, long strides and images of few pixels. It also multiplies nothing that the definition does
// not, so it takes what the other routes' guards refuse.
#include <cmath>
#include <cstring>
#include <numeric>

#include "../product/api.h"
#include "planning.h"

namespace cplx {
namespace {

// Patches are taken this many at a time: enough to repay packing the weight, in bounded memory.
int64_t rows_at_once(int64_t rows, int64_t length) {
  const int64_t most = std::max({int64_t(1), (1 << 18) / length, at_most(192, (1 << 21) / length)});
  return even_piece(rows, most, 1);
}

// Which pixels of the source image each pixel of the target reads.
class Windows {
 public:
  // Each pixel reads itself.
  explicit Windows(const Indices& size) : source_(size), target_(size) {}

  // The narrow image reads the wide one, or in a given phase the wide one reads the narrow.
  template <typename Real>
  Windows(const Convolution<Real>& c, const Indices* phase) {
    for (int i = 0; i < kSpatialAxes; ++i) {
      const SpatialAxis& a = c.axes[i];
      const int64_t common = std::gcd(a.stride, a.dilation), period = a.stride / common;
      source_[i] = phase ? a.narrow : a.wide, target_[i] = phase ? a.wide : a.narrow;
      taps_[i] = phase ? ceil_div(a.taps - (*phase)[i], period) : a.taps;
      axes_[i] =
          phase ? Along{1, a.padding - (*phase)[i] * a.dilation, a.stride, -a.dilation / common}
                : Along{a.stride, -a.padding, 1, a.dilation};
    }
  }

  const Indices& taps() const { return taps_; }
  Pixel pixel(int64_t index) const { return {index / volume(target_), index % volume(target_)}; }

  std::array<Progression, kSpatialAxes> of(int64_t pixel) const {
    std::array<Progression, kSpatialAxes> window;
    for (int64_t i = kSpatialAxes - 1, pitch = 1; i >= 0; pitch *= source_[i--]) {
      const auto [times, plus, over, step] = axes_[i];
      const int64_t index = target_[i] > 1 ? pixel % target_[i] : 0, first = index * times + plus;
      if (target_[i] > 1) pixel /= target_[i];
      window[i] = within(source_[i], over > 1 ? first / over : first, step, taps_[i]);
      window[i].first *= pitch, window[i].step *= pitch;
    }
    return window;
  }

 private:
  // Target pixel i reads from (i times + plus) / over on.
  struct Along {
    int64_t times = 1, plus = 0, over = 1, step = 1;
  } axes_[kSpatialAxes];
  Indices source_, target_, taps_ = {1, 1, 1};
};

// Calls visit(tap, pixel) with the start of each line of a window that is within the image.
void for_each_line(const std::array<Progression, kSpatialAxes>& window, auto visit) {
  const auto& [planes, rows, cols] = window;
  for (int64_t i = planes.low; cols.low < cols.high && i < planes.high; ++i) {
    for (int64_t j = rows.low; j < rows.high; ++j) {
      visit((i * rows.count + j) * cols.count + cols.low,
            planes.at(i) + rows.at(j) + cols.at(cols.low));
    }
  }
}

// A matrix with a row for each of some pixels, along (group, channel, tap).
template <typename Real>
class PatchRows {
 public:
  PatchRows(int64_t rows, int64_t groups, int64_t length, bool complex)
      : data_(aligned<Real>(rows * groups * length * (1 + complex))),
        view{data_.get(), length * (1 + complex), groups * length * (1 + complex), 1 + complex,
             complex} {}

  // Fills rows [0, count) with the windows of pixel_at(row).
  void unfold(const ViewOf<Real>& image, const Windows& windows, int64_t count, auto pixel_at,
              Threads threads) {
    const int64_t taps = volume(windows.taps()),
                  channels = view.row_stride / view.col_stride / taps;
    const Axis some(channels, 1, at_least(1, 8192 / taps));
    view.conjugate = image.conjugate;
    in_pieces(
        count * some.pieces, channels * taps / some.pieces, threads,
        [&](int64_t first, int64_t last) {
          for (int64_t i = first; i < last; ++i) {
            const int64_t row = some.pieces > 1 ? i / some.pieces : i,
                          piece = i - row * some.pieces;
            const int64_t channel = piece ? some.start(piece) : 0;
            const Pixel pixel = pixel_at(row);
            (image.complex ? copy<2> : copy<1>)(offset(image, pixel.sample, channel, 0),
                                                windows.of(pixel.index),
                                                some.pieces > 1 ? some.length(piece) : channels,
                                                taps, offset(view, 0, row, channel * taps).data);
          }
        });
  }

 private:
  template <int kParts>
  static void copy(const ViewOf<Real> image, const std::array<Progression, kSpatialAxes>& window,
                   int64_t channels, int64_t taps, Real* patch) {
    const auto whole = [](const Progression& p) { return p.existing() == p.count; };
    if (!std::ranges::all_of(window, whole)) std::fill_n(patch, channels * taps * kParts, 0);
    const int64_t count = window[2].existing(), step = window[2].step * image.col_stride;
    for_each_line(window, [&](int64_t tap, int64_t pixel) {
      const Real* from = image.data + pixel * image.col_stride;
      Real* to = patch + tap * kParts;
      const auto move = [](Real* to, int64_t to_step, const Real* from, int64_t from_step,
                           int64_t n) {
        if (n >= 16 && to_step == kParts && from_step == kParts)
          return void(std::copy_n(from, n * kParts, to));
#pragma GCC unroll 4
        for (int64_t i = 0; i < n; ++i)
          std::memcpy(to + i * to_step, from + i * from_step, sizeof(Real[kParts]));
      };
      // The longer loop goes inside.
      if (count >= at_most(8, channels)) {
        for (int64_t i = 0; i < channels; ++i)
          move(to + i * taps * kParts, kParts, from + i * image.row_stride, step, count);
      } else {
        for (int64_t i = 0; i < count; ++i)
          move(to + i * kParts, taps * kParts, from + i * step, image.row_stride, channels);
      }
    });
  }

  Aligned<Real> data_;

 public:
  ViewOf<Real> view;
};

template <typename Real>
ViewOf<Real> weight_rows(const Convolution<Real>& c, ViewOf<Real> weight) {
  weight.col_stride = parts(weight);
  weight.row_stride = weight.col_stride * c.wide_channels * volume(size_of(c, &SpatialAxis::taps));
  weight.group_stride = weight.row_stride * c.narrow_channels;
  return weight;
}

// The results at pixel_at(0) ... pixel_at(count - 1), for some groups from `group` on. `weight` has
// their rows, along (source channel, tap of the windows).
template <typename Real>
void gather_sums(const Convolution<Real>& c, int64_t group, int64_t groups, const Windows& windows,
                 const ViewOf<Real>& weight, int64_t count, auto pixel_at, Threads threads) {
  const bool transposed = c.result == kWide;
  const int64_t sources = transposed ? c.narrow_channels : c.wide_channels;
  const int64_t targets = transposed ? c.wide_channels : c.narrow_channels;
  const ViewOf<Real> image =
      offset(c.operands[transposed ? kNarrow : kWide], 0, group * sources, 0);
  const int64_t depth = sources * volume(windows.taps());
  const int64_t at_once = rows_at_once(count, groups * (depth + targets));
  PatchRows<Real> patches(at_once, groups, depth, image.complex),
      sums(at_once, groups, targets, true);
  for (int64_t done = 0; done < count; done += at_once) {
    const int64_t rows = at_most(at_once, count - done);
    const auto pixel = [&](int64_t row) { return pixel_at(done + row); };
    patches.unfold(image, windows, rows, pixel, threads);
    run(ProductOf<Real>{groups,
                        rows,
                        targets,
                        depth,
                        patches.view,
                        weight,
                        {.y = sums.view},
                        c.real_part,
                        c.precision},
        threads);
    in_pieces(rows, groups * targets, threads, [&](int64_t row, int64_t last) {
      for (int64_t length; row < last; row += length) {
        const Pixel first = pixel(row);
        for (length = 1; row + length < last; ++length) {
          const Pixel next = pixel(row + length);
          if (next.sample != first.sample || next.index != first.index + length) break;
        }
        active<ConvKernels<Real>>().finish(
            c.epilogue, {first.sample, group * targets, first.index, groups * targets, length},
            cplx::transposed(offset(sums.view, 0, row, 0)));
      }
    });
  }
}

// total += term, with the rounding error kept for the next time.
template <typename Real>
void add_carrying(Real& total, Real& error, Real term) {
  const Real low = error + term, sum = total + low;
  error = std::isfinite(sum) ? (total - sum) + low : 0;
  total = sum;
}

template <typename Real>
void run_weight(const Convolution<Real>& c, Threads threads) {
  const Windows windows(c, nullptr), itself(size_of(c, &SpatialAxis::narrow));
  const int64_t count = c.batch * volume(size_of(c, &SpatialAxis::narrow));
  const int64_t depth = c.wide_channels * volume(windows.taps());
  const int64_t at_once = rows_at_once(count, c.groups * (depth + c.narrow_channels));
  PatchRows<Real> patches(at_once, c.groups, depth, c.operands[kWide].complex);
  PatchRows<Real> narrow(at_once, c.groups, c.narrow_channels, c.operands[kNarrow].complex);
  const ViewOf<Real> result = weight_rows(c, c.epilogue.y);
  const int64_t reals = count > at_once ? c.groups * result.group_stride : 0;
  std::vector<Real> terms(reals), errors(reals);
  for (int64_t done = 0; done < count; done += at_once) {
    const int64_t rows = at_most(at_once, count - done);
    const auto pixel = [&](int64_t row) { return windows.pixel(done + row); };
    patches.unfold(c.operands[kWide], windows, rows, pixel, threads);
    narrow.unfold(c.operands[kNarrow], itself, rows, pixel, threads);
    ViewOf<Real> to = result;
    if (done) to.data = terms.data();
    run(ProductOf<Real>{c.groups,
                        c.narrow_channels,
                        depth,
                        rows,
                        transposed(narrow.view),
                        transposed(patches.view),
                        {.y = to},
                        c.real_part,
                        c.precision},
        threads);
    in_pieces(done ? reals : 0, 1, threads, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) add_carrying(result.data[i], errors[i], terms[i]);
    });
  }
}

// Each narrow pixel gives a patch of terms, and those are added into the wide image in their order.
template <typename Real>
void run_wide(const Convolution<Real>& c, Threads threads) {
  constexpr int64_t kLongestPlainSum = 64;
  const Windows windows(c, nullptr), itself(size_of(c, &SpatialAxis::narrow));
  const int64_t pixels = volume(size_of(c, &SpatialAxis::narrow)), taps = volume(windows.taps());
  const int64_t channels = c.groups * c.wide_channels,
                plane = 2 * volume(size_of(c, &SpatialAxis::wide));
  const int64_t at_once =
      rows_at_once(c.batch * pixels, channels * taps + c.groups * c.narrow_channels);
  const int64_t samples =
      std::clamp<int64_t>((1 << 21) / (channels * plane), 1, ceil_div(at_once, pixels));
  int64_t longest = 1;
  for (const SpatialAxis& a : c.axes) {
    longest *= at_most(a.narrow, ceil_div(a.taps * std::gcd(a.stride, a.dilation), a.stride));
  }
  const int64_t errors = longest > kLongestPlainSum ? samples * channels * plane : 0;
  const Aligned<Real> sums = aligned<Real>(samples * channels * plane + errors);
  PatchRows<Real> narrow(at_once, c.groups, c.narrow_channels, c.operands[kNarrow].complex);
  PatchRows<Real> patches(at_once, c.groups, c.wide_channels * taps, true);

  // Adds rows of one sample, of which the first is that narrow pixel's, to some of its channels.
  const auto fold = [&](const Real* patch, int64_t pixel, int64_t rows, Real* image,
                        int64_t count) {
    if (pixel == 0) std::fill_n(image, count * plane, 0);
    if (pixel == 0 && errors) std::fill_n(image + errors, count * plane, 0);
    for (int64_t row = 0; row < rows; ++row, patch += patches.view.row_stride) {
      const auto window = windows.of(pixel + row);
      const int64_t length = window[2].existing(), step = 2 * window[2].step;
      for_each_line(window, [&](int64_t tap, int64_t at) {
        for (int64_t channel = 0; channel < count; ++channel) {
          const Real* __restrict from = patch + 2 * (channel * taps + tap);
          Real* __restrict to = image + channel * plane + 2 * at;
          if (errors) {
            for (int64_t i = 0; i < length; ++i, to += step, from += 2) {
              add_carrying(to[0], to[errors], from[0]),
                  add_carrying(to[1], to[errors + 1], from[1]);
            }
          } else if (step == 2 && length >= 8) {
            for (int64_t i = 0; i < 2 * length; ++i) to[i] += from[i];
          } else {
            for (int64_t i = 0; i < length; ++i, to += step, from += 2)
              to[0] += from[0], to[1] += from[1];
          }
        }
      });
    }
  };

  for (int64_t sample = 0; sample < c.batch; sample += samples) {
    const int64_t taken = at_most(samples, c.batch - sample),
                  most = even_piece(taken * pixels, at_once, 1);
    for (int64_t done = 0; done < taken * pixels; done += most) {
      const int64_t rows = at_most(most, taken * pixels - done);
      narrow.unfold(
          c.operands[kNarrow], itself, rows,
          [&](int64_t row) { return windows.pixel(sample * pixels + done + row); }, threads);
      run(ProductOf<Real>{c.groups,
                          rows,
                          c.wide_channels * taps,
                          c.narrow_channels,
                          narrow.view,
                          transposed(weight_rows(c, c.operands[kWeight])),
                          {.y = patches.view},
                          c.real_part,
                          c.precision},
          threads);
      const int64_t first_plane = done / pixels * channels;
      const int64_t planes = ceil_div(done + rows, pixels) * channels - first_plane;
      in_pieces(planes, at_most(rows, pixels) * taps / 8 + plane / 16 + 1, threads,
                [&](int64_t first, int64_t last) {
                  for (int64_t i = first_plane + first, count; i < first_plane + last; i += count) {
                    const int64_t start = i / channels * pixels, row = at_least(done, start);
                    count = at_most(first_plane + last - i, channels - i % channels);
                    fold(offset(patches.view, 0, row - done, i % channels * taps).data, row - start,
                         at_most(done + rows, start + pixels) - row, &sums[i * plane], count);
                  }
                });
    }
    finish_samples(c, sample, taken, {sums.get(), channels * plane, plane, 2}, threads);
  }
}

}  // namespace

template <typename Real>
double Unfolded<Real>::cost(const Convolution<Real>& c) {
  const double rows = c.batch * volume(size_of(c, &SpatialAxis::narrow));
  const double depth = c.wide_channels * volume(size_of(c, &SpatialAxis::taps)),
               narrow = c.narrow_channels;
  const double wide = c.batch * c.wide_channels * volume(size_of(c, &SpatialAxis::wide));
  const double turns = ceil_div(rows, rows_at_once(rows, c.groups * (depth + narrow)));
  const int lanes = vector_lanes<Real>();
  const double vectors = c.result == kNarrow
                             ? depth * (narrow > 4 ? ceil_div(narrow, lanes) : narrow / lanes)
                             : narrow * ceil_div(depth, lanes);
  const double patch = depth * (c.result == kWide ? 9 + 14.0 / c.axes[2].taps : 6);
  const double pixel = narrow * (c.result == kNarrow ? 14 : 6) + 150.0 / c.groups;
  return c.groups * (rows * (2 * vectors + patch + pixel) + turns * (4 * narrow * depth + 600) +
                     (c.result == kWide ? 9 * wide : 0));
}

template <typename Real>
void Unfolded<Real>::run(const Convolution<Real>& c, Threads threads) {
  if (c.result == kWeight) return run_weight(c, threads);
  if (c.result == kWide) return run_wide(c, threads);
  const Windows windows(c, nullptr);
  gather_sums(
      c, 0, c.groups, windows, weight_rows(c, c.operands[kWeight]),
      c.batch * volume(size_of(c, &SpatialAxis::narrow)),
      [&](int64_t i) { return windows.pixel(i); }, threads);
}

void sum_directly(const Convolution<float>& c, int64_t group, const Indices& phase,
                  std::span<const Pixel> pixels, Threads threads) {
  if (pixels.empty()) return;
  const Windows windows(c, c.result == kWide ? &phase : nullptr);
  ViewOf<float> weight = offset(weight_rows(c, c.operands[kWeight]), group, 0, 0);
  const int64_t taps = volume(windows.taps());
  PatchRows<float> of_phase(c.result == kWide ? c.wide_channels : 0, 1, c.narrow_channels * taps,
                            true);
  if (c.result == kWide) {
    // The phase's taps are themselves a window, on an image with a sample for each wide channel.
    Convolution<float> on_taps = c;
    for (int i = 0; i < kSpatialAxes; ++i) {
      const SpatialAxis& a = c.axes[i];
      on_taps.axes[i] = {a.taps, windows.taps()[i], 1,
                         1,      -phase[i],         a.stride / std::gcd(a.stride, a.dilation)};
    }
    weight.group_stride = weight.row_stride / c.wide_channels;
    of_phase.unfold(
        weight, Windows(on_taps, nullptr), c.wide_channels,
        [](int64_t channel) { return Pixel{channel, 0}; }, threads);
    weight = of_phase.view;
  }
  gather_sums(
      c, group, 1, windows, weight, pixels.size(), [&](int64_t i) { return pixels[i]; }, threads);
}

template <typename Real>
void finish_samples(const Convolution<Real>& c, int64_t first, int64_t count,
                    const ViewOf<Real>& sums, Threads threads) {
  const int64_t pixels = volume(size_of(c, &SpatialAxis::wide)),
                channels = c.groups * c.wide_channels;
  const int64_t width = has_dense_rows(c.epilogue.y) ? 4096 : 96;
  const Grid grid{count, Axis(channels, 1, at_least(1, 8192 / at_most(width, pixels))),
                  Axis(pixels, 16, width)};
  for_each_task(grid.count(),
                threads_for(double(kWorkPerAccess) * count * channels * pixels, threads),
                [&](int64_t i) {
                  Block block = grid[i];
                  const ViewOf<Real> corner = offset(sums, block.group, block.row, block.col);
                  block.group += first;
                  active<ConvKernels<Real>>().finish(c.epilogue, block, corner);
                });
}

template struct Unfolded<float>;
template struct Unfolded<double>;
template void finish_samples(const Convolution<float>&, int64_t, int64_t, const ViewOf<float>&,
                             Threads);

}  // namespace cplx
