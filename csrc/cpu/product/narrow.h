// The product of many rows with a weight that is one vector wide, and shallow. Packing x would take
// longer than multiplying it, so its values are broadcast from where they lie, against the two rows
// that Eq. 11 makes of each column of w.
#pragma once

#include "../epilogue/epilogue.h"
#include "kernels.h"

namespace cplx::CPLX_UNIT {

constexpr int kNarrowRows = 6;
static_assert(kStage % kNarrowRows == 0);

// What the real and the imaginary part of x[k] each add to a row of the result, interleaved.
using NarrowWeights = Vec[kNarrowDepth][2][2];

// With a result of one vector, the two parts of x have a sum each, so that twelve are under way.
template <int kVectors, bool kComplexX>
__attribute__((noinline)) void narrow_rows(const View x, int rows, int depth,
                                           const NarrowWeights& w, Complex* out) {
  for (int first = 0; first < rows; first += kNarrowRows) {
    const Real* starts[kNarrowRows];
    Vec sums[kNarrowRows][2];
#pragma GCC unroll 6
    for (int i = 0; i < kNarrowRows; ++i) {
      starts[i] = offset(x, 0, at_most(rows - 1, first + i), 0).data;
      sums[i][0] = sums[i][1] = Vec{};
    }
    for (int64_t k = 0, at = 0; k < depth; ++k, at += x.col_stride) {
#pragma GCC unroll 2
      for (int part = 0; part <= kComplexX; ++part) {
        const Vec low = w[k][part][0], high = w[k][part][1];
#pragma GCC unroll 6
        for (int i = 0; i < kNarrowRows; ++i) {
          const Vec value = splat(starts[i][at + part]);
          Vec& sum = sums[i][kVectors == 1 ? part : 0];
          sum = fma(value, low, sum);
          if constexpr (kVectors == 2) sums[i][1] = fma(value, high, sums[i][1]);
        }
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < kNarrowRows; ++i) {
      const Vec low = kVectors == 1 ? sums[i][0] + sums[i][1] : sums[i][0];
      const Vec high = kVectors == 1 ? Vec{} : sums[i][1];
      out[first + i] = {shuffle<evens>(low, high), shuffle<odds>(low, high)};
    }
  }
}

inline void narrow_product(const ProductOf<Real>& p, const Block& block, void*) {
  const View x = offset(p.x, block.group, block.row, 0);
  const View columns = transposed(offset(p.w, block.group, 0, 0));
  const Vec sign = splat(x.conjugate ? -1 : 1);
  NarrowWeights weights;
  for (int k = 0; k < p.k; ++k) {
    const Complex w = read(columns, k, 0, p.n), by_part[2] = {w, Complex{-w.im, w.re} * sign};
    for (int part = 0; part < 2; ++part) {
      weights[k][part][0] = shuffle<zip_low>(by_part[part].re, by_part[part].im);
      weights[k][part][1] = shuffle<zip_high>(by_part[part].re, by_part[part].im);
    }
  }
  const auto multiply = 2 * p.n <= kLanes ? x.complex ? narrow_rows<1, true> : narrow_rows<1, false>
                        : x.complex ? narrow_rows<2, true>
                                          : narrow_rows<2, false>;
  for (int row = 0; row < block.rows; row += kStage) {
    const int rows = at_most(kStage, block.rows - row);
    Complex sums[kStage];
    multiply(offset(x, 0, row, 0), rows, p.k, weights, sums);
    finish(p.epilogue, {block.group, block.row + row, 0, rows, p.n}, sums, 1);
  }
}

}  // namespace cplx::CPLX_UNIT
