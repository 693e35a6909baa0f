// Packing: copies a block of an operand into planes of real parts, imaginary parts and their
// sums. Strides, transposition and conjugation all end here.
#pragma once

#include "access.h"
#include "elementary.h"

namespace cplx {
namespace {

enum Plane { kRe, kIm, kSum };

// A strip of x: each row is a run along the depth. The pitch is no power of two, so that the rows
// of a tile fall into different cache sets.
struct InputLayout {
  static constexpr int kPitch = kBlockDepth + 16;
  static constexpr int kPlane = kStripRows * kPitch;
  static constexpr int kFloats = 3 * kPlane;
  static constexpr int at(int row, int depth) { return row * kPitch + depth; }
};

// A block of w transposed: panels of kTileCols columns, each with its three planes.
struct WeightLayout {
  static constexpr int kPitch = kTileCols;
  static constexpr int kPlane = (kBlockDepth + 1) * kPitch;
  static constexpr int kPanel = 3 * kPlane;
  static constexpr int kFloats = kBlockCols / kTileCols * kPanel;
  static constexpr int at(int depth, int col) {
    return col / kTileCols * kPanel + depth * kPitch + col % kTileCols;
  }
};

// Packs rows x cols of `source`, padded with zeros to `padded_rows` and to whole vectors. Returns
// whether it saw a finite value so large that sums of parts, or their products, might overflow.
template <typename Layout, bool kComplex, bool kWithSum>
__attribute__((noinline)) bool pack_planes(View source, int rows, int padded_rows, int cols,
                                           float* packed) {
  source.complex = kComplex;
  Vec peak{};
  const auto watch = [&](Complex z) {
    if constexpr (kWithSum) {
      const Vec size = no_less_than(abs(z.re), abs(z.im));
      peak = size < kInfinity ? no_less_than(peak, size) : peak;
    }
  };
  const auto put = [&](int row, int col, Complex z) {
    float* p = packed + Layout::at(row, col);
    store(p, z.re);
    if constexpr (kComplex) store(p + kIm * Layout::kPlane, z.im);
    if constexpr (kWithSum) store(p + kSum * Layout::kPlane, z.re + z.im);
  };

  int done = rows;
  if (has_dense_rows(source) || !has_dense_rows(transposed(source)) || rows == 1) {
    for (int row = 0; row < rows; ++row) {
      for (int col = 0; col < cols; col += kLanes) {
        const Complex z = read(source, row, col, cols - col);
        watch(z);
        put(row, col, z);
      }
    }
  } else {
    View columns = transposed(source);
    columns.col_stride = kComplex ? 2 : 1;
    for (int col = 0; col < cols; col += kLanes) {
      for (int row = 0; row < rows; row += kLanes) {
        Vec re[kLanes], im[kLanes];
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          const Complex z = col + i < cols ? read(columns, col + i, row, rows - row) : Complex{};
          watch(z);
          re[i] = z.re, im[i] = z.im;
        }
        transpose(re);
        if constexpr (kComplex) transpose(im);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) put(row + i, col, {re[i], im[i]});
      }
    }
    done = round_up(rows, kLanes);
  }
  for (int row = done; row < padded_rows; ++row) {
    for (int col = 0; col < cols; col += kLanes) put(row, col, Complex{});
  }
  return any(peak > 1e17f);
}

template <typename Layout>
bool pack(const View& source, int rows, int padded_rows, int cols, bool with_sum, float* packed) {
  const auto planes = with_sum         ? pack_planes<Layout, true, true>
                      : source.complex ? pack_planes<Layout, true, false>
                                       : pack_planes<Layout, false, false>;
  return planes(source, rows, padded_rows, cols, packed);
}

// Whether the real and imaginary parts of a packed weight panel are of like size, in every output
// column and at every depth. Three products give the imaginary part as a difference of terms of
// size |x||w|, which is as accurate as four products only then. `depth` is padded to vectors.
inline bool is_balanced(const float* panel, int depth, int vectors) {
  constexpr float kSquaredRatio = 16;
  const auto lopsided = [](Complex squares) {
    return (squares.re > kSquaredRatio * squares.im) | (squares.im > kSquaredRatio * squares.re);
  };
  Complex by_column[2] = {};
  Ints failed{};
  for (int first = 0; first < depth; first += kLanes) {
    Vec re[kLanes], im[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      const float* p = panel + (first + i) * kTileCols;
      const auto squares = [](const float* p) {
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
  return !any(failed) && any(total.re + total.im > 1e-24f);
}

}  // namespace
}  // namespace cplx
