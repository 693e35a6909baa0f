// The weight's gradient. Lanes run over pixels, which is what it sums over, so a tile of it is a
// set of dot products, and no number of channels leaves lanes idle.
#pragma once

#include "../product/microkernel.h"
#include "patches.h"

namespace cplx::CPLX_UNIT {

constexpr int kDotRows = kTileRows / 2, kDotCols = 4;
// Columns are taken in batches, whose sums are then carried together.
constexpr int kDotBatch = 256;
static_assert(kNarrowStrip % kDotRows == 0);

using DotSums = Real[kDotRows][kDotBatch];

// out[row][col] = the dot product of a row, which is `pitch` from the next, and a column.
template <int kRows>
__attribute__((noinline)) void real_dots(const Real* rows, int64_t pitch, const Real* plane,
                                         const int64_t* places, int cols, int lanes, DotSums& out) {
  constexpr int kCount = kRows * kDotCols;
  for (int col = 0; col < cols; col += kDotCols) {
    Vec sums[round_up(kCount, kLanes)];
#pragma GCC unroll 32
    for (Vec& sum : sums) sum = Vec{};
    const Real* columns[kDotCols];
#pragma GCC unroll 4
    for (int j = 0; j < kDotCols; ++j) columns[j] = plane + places[col + j];
    for (int lane = 0; lane < lanes; lane += kLanes) {
      Vec values[kRows];
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) values[i] = load(rows + i * pitch + lane);
#pragma GCC unroll 4
      for (int j = 0; j < kDotCols; ++j) {
        const Vec column = in_register(load(columns[j] + lane));
#pragma GCC unroll 6
        for (int i = 0; i < kRows; ++i)
          sums[i * kDotCols + j] = fma(values[i], column, sums[i * kDotCols + j]);
      }
    }
    Real totals[round_up(kCount, kLanes)];
#pragma GCC unroll 12
    for (int first = 0; first < kCount; first += kLanes) {
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = sums[first + i];
      store(totals + first, lane_sums(square));
    }
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i)
      __builtin_memcpy(&out[i][col], totals + i * kDotCols, sizeof(Real[kDotCols]));
  }
}

// Whether each of these packed channels has parts of like size; see is_balanced in pack.h.
inline bool are_balanced(const Patches<Real>& p, int64_t first, int64_t last, int64_t size) {
  for (int64_t channel = first; channel < last; ++channel) {
    const Real* values = packed_channel(p, channel);
    Complex squares{};
    for (int64_t i = 0; i < size; i += kLanes) {
      const Vec re = load(values + i), im = load(values + i + plane_size(p));
      squares = {fma(re, re, squares.re), fma(im, im, squares.im)};
    }
    const Real re = sum_of_lanes(squares.re), im = sum_of_lanes(squares.im);
    if (!(re <= 16 * im && im <= 16 * re && re > by_width(1e-30, 1e-280))) return false;
  }
  return true;
}

// Adds the block's terms for some narrow channels of one group, and for its wide ones [first,
// last).
inline void add_dots(const WeightTask<Real>& t, const Patches<Real>& wide,
                     const Patches<Real>& narrow, int64_t row, int rows, int64_t first,
                     int64_t last, bool in_three) {
  static constexpr auto kBySize = []<int... kRows>(std::integer_sequence<int, kRows...>) {
    struct {
      decltype(&real_dots<1>) of[kDotRows];
    } all{{real_dots<kRows + 1>...}};
    return all;
  }(std::make_integer_sequence<int, kDotRows>());
  static constexpr DotSums kZero = {};
  const Terms terms = terms_of(narrow.image.complex, wide.image.complex, t.real_part);
  const int64_t length = (last - first) * t.taps;
  int64_t start = packed_channel(wide, first) - wide.planes, tap = 0;

  for (int64_t done = 0; done < length; done += kDotBatch) {
    const int cols = at_most(kDotBatch, length - done);
    int64_t places[kDotBatch];
    for (int col = 0; col < cols; ++col) {
      places[col] = start + t.places[tap];
      if (++tap == t.taps) tap = 0, start += wide.channel_size;
    }
    for (int col = cols; col % kDotCols; ++col) places[col] = places[0];

    DotSums products[4];
    int used = 0;
    const auto term = [&](bool needed, Plane of_narrow, Plane of_wide) -> const DotSums& {
      if (!needed) return kZero;
      kBySize.of[rows - 1](packed_channel(narrow, row) + of_narrow * plane_size(narrow),
                           narrow.channel_size, wide.planes + of_wide * plane_size(wide), places,
                           cols, t.lanes, products[used]);
      return products[used++];
    };
    const DotSums &re_re = term(true, kRe, kRe), &im_im = term(terms.im_im, kIm, kIm);
    const DotSums& third = in_three ? term(true, kSum, kSum) : term(terms.im_re, kIm, kRe);
    const DotSums& fourth = term(!in_three && terms.re_im, kRe, kIm);

    for (int i = 0; i < rows; ++i) {
      Real* sums = t.sums + 4 * (row + i - t.first) * t.sums_pitch + done;
      for (int col = 0; col < cols; col += kLanes) {
        const auto of = [&](const DotSums& product) {
          return load_first(&product[i][col], cols - col);
        };
        const Vec added[2] = {of(re_re) - of(im_im),
                              of(third) + (in_three ? -(of(re_re) + of(im_im)) : of(fourth))};
        for (int part = 0; part < 2; ++part) {
          Real *total = sums + part * t.sums_pitch + col, *error = total + 2 * t.sums_pitch;
          Vec high = load(total), low = load(error) + added[part];
          carry(high, low);
          store(total, high), store(error, low);
        }
      }
    }
  }
}

inline void weight_task(const WeightTask<Real>& t, Patches<Real>& wide, Patches<Real>& narrow) {
  pack_channels(wide, t.wide_first, t.wide_last, t.wide_last);
  // Either operand may vouch for three products.
  const bool wide_vouches =
      wide.with_sum &&
      (!t.guarded || are_balanced(wide, t.wide_first, t.wide_last, wide.channel_size));
  for (int64_t row = t.first; row < t.last;) {
    const int64_t group = row / t.narrow_channels;
    const int rows = at_most(kDotRows, at_most(t.last, (group + 1) * t.narrow_channels) - row);
    pack_channels(narrow, row, row + rows, t.last);
    const bool in_three = wide.with_sum && !wide.huge && !narrow.huge &&
                          (wide_vouches || are_balanced(narrow, row, row + rows, t.lanes));
    add_dots(t, wide, narrow, row, rows, at_least(t.wide_first, group * t.wide_channels),
             at_most(t.wide_last, (group + 1) * t.wide_channels), in_three);
    row += rows;
  }
}

}  // namespace cplx::CPLX_UNIT
