// Packing: copies a block of an operand into planes of real parts, imaginary parts and their
// sums. Strides, transposition and conjugation all end here.
#pragma once

#include "../simd/access.h"
#include "../simd/prefetch.h"
#include "range.h"

namespace cplx::CPLX_UNIT {

// A strip of x: each row is a run along the depth. The pitch is no power of two, so that the rows
// of a tile fall into different cache sets.
struct InputLayout {
  static constexpr int kPitch = kBlockDepth + kLineReals;
  static constexpr int kPlane = kStripRows * kPitch;
  static constexpr int kReals = 3 * kPlane;
  static constexpr bool kFetchesAhead = false;  // the microkernel has done so
  static constexpr int at(int row, int depth) { return row * kPitch + depth; }
};

// A block of w transposed: panels of kTileCols columns, each with its three planes.
struct WeightLayout {
  static constexpr int kPitch = kTileCols;
  static constexpr int kPlane = (kBlockDepth + 1) * kPitch;
  static constexpr int kPanel = 3 * kPlane;
  static constexpr int kReals = kBlockCols / kTileCols * kPanel;
  static constexpr bool kFetchesAhead = true;
  static constexpr int at(int depth, int col) {
    return col / kTileCols * kPanel + depth * kPitch + col % kTileCols;
  }
};

// Packs rows x cols of `source`, padded with zeros to `padded_rows` and to whole vectors. Returns
// whether it saw a huge or a tiny value.
template <typename Layout, bool kComplex, bool kWithSum>
__attribute__((noinline)) bool pack_planes(View source, int rows, int padded_rows, int cols,
                                           Real* packed) {
  source.complex = kComplex;
  constexpr int kParts = kComplex ? 2 : 1;
  Extremes seen;
  const auto put = [&](int row, int col, Complex z) {
    Real* p = packed + Layout::at(row, col);
    store(p, z.re), seen.see(z.re);
    if constexpr (kComplex) store(p + kIm * Layout::kPlane, z.im), seen.see(z.im);
    if constexpr (kWithSum) store(p + kSum * Layout::kPlane, z.re + z.im);
  };
  const auto fetch = [](const Real* p, int64_t ahead, int reals) {
    for (int i = 0; Layout::kFetchesAhead && i < reals; i += kLineReals) prefetch(p, ahead + i);
  };

  int done = rows;
  if (has_dense_rows(source) || !has_dense_rows(transposed(source)) || rows == 1) {
    for (int row = 0; row < rows; ++row) {
      for (int col = 0; col < cols; col += kLanes) {
        fetch(offset(source, 0, row, col).data, 4 * source.row_stride, kParts * kLanes);
        put(row, col, read(source, row, col, cols - col));
      }
    }
  } else {
    // Transposing a square of reals also parts re from im: they end up in alternate rows.
    constexpr int kRows = kLanes / kParts;
    const Vec sign = splat(source.conjugate ? -1 : 1);
    for (int col = 0; col < cols; col += kLanes) {
      for (int row = 0; row < rows; row += kRows) {
        const Real* corner = source.data + col * source.col_stride + row * kParts;
        const bool whole = col + kLanes <= cols && row + kRows <= rows;
        Vec square[kLanes];
        if (whole) {
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i) {
            fetch(corner + i * source.col_stride, kLanes * source.col_stride, kLanes);
            square[i] = load(corner + i * source.col_stride);
          }
        } else {
#pragma GCC unroll 16
          for (int i = 0; i < kLanes; ++i) {
            square[i] = col + i < cols
                            ? load_first(corner + i * source.col_stride, (rows - row) * kParts)
                            : Vec{};
          }
        }
        transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kRows; ++i) {
          put(row + i, col, {square[kParts * i], with_sign_of(square[kParts * (i + 1) - 1], sign)});
        }
      }
    }
    done = round_up(rows, kRows);
  }
  for (int row = done; row < padded_rows; ++row) {
    for (int col = 0; col < cols; col += kLanes) put(row, col, Complex{});
  }
  return seen.saw_huge() || seen.saw_tiny();
}

template <typename Layout>
bool pack(const View& source, int rows, int padded_rows, int cols, bool with_sum, Real* packed) {
  const auto planes = with_sum         ? pack_planes<Layout, true, true>
                      : source.complex ? pack_planes<Layout, true, false>
                                       : pack_planes<Layout, false, false>;
  return planes(source, rows, padded_rows, cols, packed);
}

// Whether the real and imaginary parts of a packed weight panel are of like size, in every output
// column and at every depth. Three products give the imaginary part as a difference of terms of
// size |x||w|, which is as accurate as four products only then. `depth` is padded to vectors.
inline bool is_balanced(const Real* panel, int depth, int vectors) {
  constexpr Real kSquaredRatio = 16;
  const auto lopsided = [](Complex squares) {
    return (squares.re > kSquaredRatio * squares.im) | (squares.im > kSquaredRatio * squares.re);
  };
  Complex by_column[2] = {};
  Ints failed{};
  for (int first = 0; first < depth; first += kLanes) {
    Vec re[kLanes], im[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      const Real* p = panel + (first + i) * kTileCols;
      const auto squares = [](const Real* p) {
        const Vec re = load(p), im = load(p + kIm * WeightLayout::kPlane);
        return Complex{re * re, im * im};
      };
      const Complex left = squares(p), right = vectors == 2 ? squares(p + kLanes) : Complex{};
      by_column[0] = by_column[0] + left, by_column[1] = by_column[1] + right;
      re[i] = left.re + right.re, im[i] = left.im + right.im;
    }
    failed |= lopsided({lane_sums(re), lane_sums(im)});
  }
  failed |= lopsided(by_column[0]) | lopsided(by_column[1]);
  // Squares that have underflowed prove nothing.
  const Complex total = by_column[0] + by_column[1];
  return !any(failed) && any(total.re + total.im > by_width(1e-24, 1e-280));
}

}  // namespace cplx::CPLX_UNIT
