// The sizes of operands and results that the guards judge by.
#pragma once

#include "../simd/access.h"
#include "../simd/prefetch.h"
#include "cells.h"

namespace cplx::CPLX_UNIT {

// cell = fold(cell, value), for each value of a strip.
CPLX_INLINE void fold_strip(const Strip& s, Real* cell, auto fold) {
  for (int lane = 0; lane < s.channels; lane += kLanes) {
    Complex total = load_cell(cell + lane);
    for (int64_t row = s.rows.low; row < s.rows.high; ++row) {
      for (int64_t col = s.cols.low; col < s.cols.high; ++col) {
        const Complex z = load_cell(s.cells + row * s.pitch + col * kCell + lane);
        total = {fold(total.re, z.re), fold(total.im, z.im)};
      }
    }
    store_cell(cell + lane, total);
  }
}

inline void add_squares(const Strip& s, Real* cell) {
  fold_strip(s, cell, [](Vec total, Vec x) { return total + x * x; });
}

inline void raise_to_peaks(const Strip& s, Real* cell) {
  fold_strip(s, cell, [](Vec peak, Vec x) { return no_less_than(peak, abs(x)); });
}

inline void sum_magnitudes(const WeightBlock& w, Real* by_row, Real* by_column) {
  Complex rows[2] = {};
  for (int64_t channel = 0; channel < w.source_channels; ++channel) {
    Complex column{};
    for (int v = 0; v * kLanes < w.channels; ++v) {
      Complex sum{};
      for (int64_t tap = 0; tap < w.taps; ++tap) {
        const Complex z = load_cell(w.cells + (channel * w.taps + tap) * kCell + v * kLanes);
        sum = sum + Complex{abs(z.re), abs(z.im)};
      }
      rows[v] = rows[v] + sum, column = column + sum;
    }
    by_column[2 * channel] = sum_of_lanes(column.re);
    by_column[2 * channel + 1] = sum_of_lanes(column.im);
  }
  store_cell(by_row, rows[0]), store_cell(by_row + kLanes, rows[1]);
}

inline void find_shortfalls(const WeightBlock& w, const Real* by_row, const Shortfall& s,
                            Real* squares) {
  for (int lane = 0; lane < w.channels; lane += kLanes) {
    // Calls visit(squared modulus) for the taps of each channel and part, and then end().
    const auto each = [&](Vec unit, auto visit, auto end) {
      for (int64_t channel = 0; channel < w.source_channels; ++channel) {
        if (s.inverse_scales[channel] == 0) continue;
        const Real* cells = w.cells + channel * w.taps * kCell + lane;
        const Vec scale = splat(s.inverse_scales[channel]);
        for (int64_t part = 0, i = 0; part < s.parts; ++part, end()) {
          for (; i < s.ends[part]; ++i)
            visit(norm(load_cell(cells + s.taps[i] * kCell) * scale * unit));
        }
      }
    };
    const Complex size = load_cell(by_row + lane);
    const Vec unit = size.re + size.im > 0 ? 1 / (size.re + size.im) : Vec{};
    Vec sum{}, largest{}, lacks[kLevels] = {};
    each(
        unit, [&](Vec square) { sum += square; },
        [&] { largest = no_less_than(largest, sum), sum = Vec{}; });
    each(
        largest > 0 ? unit / sqrt(largest) : Vec{},
        [&](Vec square) {
          const Vec modulus = sqrt(square);
          for (int i = 0; i < kLevels; ++i) {
            const Vec lack = no_less_than(Vec{}, s.levels[i] - modulus);
            lacks[i] = fma(lack, lack, lacks[i]);
          }
        },
        [] {});
    // A row of zeros has exact results.
    for (int i = 0; i < kLevels; ++i) {
      for (int j = 0; j < kLanes; ++j) {
        if (unit[j] > 0 && lacks[i][j] > squares[i]) squares[i] = lacks[i][j];
      }
    }
  }
}

inline void measure_pixels(const View& image, int64_t channels, int64_t pixels, const Real* scales,
                           Real* sums, Real* squares) {
  const auto add = [](Complex z, Vec scale, Vec& sum, Vec& square) {
    sum = fma(no_less_than(abs(z.re), abs(z.im)), scale, sum);
    square = fma(norm(z), scale * scale, square);
  };
  if (image.row_stride != 2) {
    constexpr int kTogether = 4;
    const View rows{image.data, 0, image.row_stride, 2};
    for (int64_t first = 0; first < channels; first += kTogether) {
      for (int64_t at = 0; at < pixels; at += kLanes) {
        Vec sum = first ? load(sums + at) : Vec{}, square = first ? load(squares + at) : Vec{};
        for (int64_t i = first; i < at_most(channels, first + kTogether); ++i) {
          prefetch(offset(rows, 0, i, at).data, kTogether * rows.row_stride);
          add(read(rows, i, at, at_most(kLanes, pixels - at)), splat(scales[i]), sum, square);
        }
        store(sums + at, sum), store(squares + at, square);
      }
    }
    return;
  }
  const View rows{image.data, 0, image.col_stride, 2};
  for (int64_t at = 0; at < pixels; at += kLanes) {
    Vec sum[kLanes] = {}, square[kLanes] = {};
    for (int i = 0; i < at_most(kLanes, pixels - at); ++i) {
      for (int64_t first = 0; first < channels; first += kLanes) {
        const int count = at_most(kLanes, channels - first);
        prefetch_ahead_of(offset(rows, 0, at + i, first).data);
        add(read(rows, at + i, first, count), load(scales + first), sum[i], square[i]);
      }
    }
    store(sums + at, lane_sums(sum)), store(squares + at, lane_sums(square));
  }
}

}  // namespace cplx::CPLX_UNIT
