// Moves strips out of an image and into one. Memory formats, strides and padding end here.
#pragma once

#include "../epilogue/epilogue.h"
#include "../simd/prefetch.h"
#include "cells.h"

namespace cplx::CPLX_UNIT {

constexpr int kPairs = kLanes / 2;
constexpr int alternate_pairs(int i) { return i / 2 * 4 + i % 2 + (i < kPairs ? 0 : 2); }

// A vector of complex numbers that are `step` reals apart. A kStep of 0 stands for any.
template <int kStep>
CPLX_INLINE Vec load_pairs(const Real* p, int64_t step, int count) {
  if constexpr (kStep == 2) return load(p);
  if constexpr (kStep == 4) return shuffle<alternate_pairs>(load(p), load(p + kLanes - 2));
  using Pairs = double __attribute__((vector_size(sizeof(Vec))));
  using Pair = double __attribute__((aligned(sizeof(Real)), may_alias));
  return [&]<int... kPair>(std::integer_sequence<int, kPair...>) {
    return Vec(Pairs{*reinterpret_cast<const Pair*>(p + at_most(count - 1, kPair) * step)...});
  }(std::make_integer_sequence<int, kPairs>());
}

// Transposing a square of reals also parts re from im: they end up in alternate rows.
template <int kStep>
void gather_channels_first(const View& line, int channels, int64_t count, int64_t ahead,
                           Complex scale, Real* cells) {
  const int64_t pitch = line.row_stride, step = line.col_stride;
  const int pixels = kStep ? kPairs : at_most(kPairs, count);
  for (int lane = 0; lane < channels; lane += kLanes) {
    for (int64_t next = 0; next < count; next += kPairs) {
      const int64_t at = at_most(count - pixels, next);
      const Real* from = line.data + lane * pitch + at * step;
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        square[i] = Vec{};
        if (lane + i >= channels) continue;
        square[i] = load_pairs<kStep>(from, step, pixels);
        prefetch(from, ahead), from = opaque(from + pitch);
      }
      transpose(square);
#pragma GCC unroll 8
      for (int i = 0; i < kPairs; ++i) {
        if (i >= pixels) break;
        store_cell(cells + (at + i) * kCell + lane,
                   {square[2 * i] * scale.re, square[2 * i + 1] * scale.im});
      }
    }
  }
}

inline void gather_channels_last(const View& line, int channels, int64_t count, int64_t ahead,
                                 Complex scale, Real* cells) {
  const View pixels{line.data, 0, line.col_stride, 2};
  for (int64_t i = 0; i < count; ++i) {
    for (int lane = 0; lane < channels; lane += kLanes) {
      const Complex z = read(pixels, i, lane, channels - lane);
      prefetch(offset(pixels, 0, i, lane).data, ahead);
      store_cell(cells + i * kCell + lane, {z.re * scale.re, z.im * scale.im});
    }
  }
}

inline void gather_strip(const View& image, const Strip& s, Real factor) {
  const Complex scale{splat(factor), splat(image.conjugate ? -factor : factor)};
  const int64_t count = s.cols.existing(), step = s.cols.step * image.col_stride;
  const auto gather_line = image.row_stride == 2 ? gather_channels_last
                           : count < kPairs      ? gather_channels_first<0>
                           : step == 2           ? gather_channels_first<2>
                           : step == 4           ? gather_channels_first<4>
                                                 : gather_channels_first<0>;
  for (int64_t row = 0; row < s.rows.count; ++row) {
    Real* cells = s.cells + row * s.pitch;
    const auto clear = [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        store_cell(cells + i * kCell, Complex{}), store_cell(cells + i * kCell + kLanes, Complex{});
      }
    };
    if (row < s.rows.low || row >= s.rows.high || count == 0) {
      clear(0, s.cols.count);
      continue;
    }
    clear(0, s.cols.low), clear(s.cols.high, s.cols.count);
    View line = offset(image, 0, 0, s.rows.at(row) + s.cols.at(s.cols.low));
    line.col_stride = step;
    gather_line(line, s.channels, count, s.rows.step * image.col_stride, scale,
                cells + s.cols.low * kCell);
  }
}

inline void scatter_channels_last(const Epilogue& e, int64_t sample, int64_t channel,
                                  const Strip& s) {
  constexpr int kPixels = kStage / 2;
  Epilogue rows =
      with_views(e, [&](View view) { return view.col_stride *= s.cols.step, transposed(view); });
  for (int64_t row = s.rows.low; row < s.rows.high; ++row) {
    for (int64_t col = s.cols.low; col < s.cols.high; col += kPixels) {
      const int64_t pixel = s.rows.at(row) + s.cols.at(col);
      const int count = at_most(kPixels, s.cols.high - col);
      Complex sums[kPixels][2];
      for (int i = 0; i < count; ++i) {
        for (int v = 0; v * kLanes < s.channels; ++v) {
          prefetch(offset(e.y, sample, channel + v * kLanes, pixel + i * s.cols.step).data,
                   s.rows.step * e.y.col_stride);
          sums[i][v] = load_cell(s.cells + row * s.pitch + (col + i) * kCell + v * kLanes);
        }
      }
      rows.y.data = offset(e.y, 0, 0, pixel).data, rows.z.data = offset(e.z, 0, 0, pixel).data;
      finish(rows, {sample, 0, channel, count, s.channels}, sums[0], 2);
    }
  }
}

// A stage of pieces of lines is transposed, and then taken through the epilogue in each channel.
inline void scatter_channels_first(const Epilogue& e, int64_t sample, int64_t channel,
                                   const Strip& s) {
  for (int lane = 0; lane < s.channels; lane += kLanes) {
    Piece pieces[kStage];
    Complex sums[kStage][kLanes];
    int count = 0;
    const auto flush = [&] {
      for (int i = 0; i < at_most(kLanes, s.channels - lane); ++i) {
        finish_pieces(e, channel + lane + i, pieces, count, s.cols.step, [&](int piece) {
          const Real* next = offset(e.y, sample, channel + lane + i, pieces[piece].col).data;
          prefetch(next, 2 * e.y.row_stride);
          return sums[piece][i];
        });
      }
      count = 0;
    };
    for (int64_t row = s.rows.low; row < s.rows.high; ++row) {
      for (int64_t next = s.cols.low; next < s.cols.high; next += kLanes) {
        // The last piece of a line overlaps the one before, since whole vectors are quicker.
        const int pixels = at_most(kLanes, s.cols.existing());
        const int64_t col = at_most(s.cols.high - pixels, next);
        const Real* cells = s.cells + row * s.pitch + col * kCell + lane;
        for (int part = 0; part < 2; ++part) {
          Vec square[kLanes];
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i) {
            square[i] = i < pixels ? load(cells + i * kCell + part * kWidth) : Vec{};
          }
          transpose(square);
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i)
            (part ? sums[count][i].im : sums[count][i].re) = square[i];
        }
        pieces[count] = {sample, s.rows.at(row) + s.cols.at(col), pixels};
        if (++count == kStage) flush();
      }
    }
    if (count) flush();
  }
}

inline void scatter_strip(const Epilogue& e, int64_t sample, int64_t channel, const Strip& s) {
  (has_dense_rows(e.y) ? scatter_channels_first : scatter_channels_last)(e, sample, channel, s);
}

}  // namespace cplx::CPLX_UNIT
