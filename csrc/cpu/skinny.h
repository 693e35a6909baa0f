// The product of at most kSkinnyRows rows. Each weight is used too few times to repay packing, so
// it is read where it lies, along whichever axis is dense.
#pragma once

#include "epilogue.h"

namespace cplx {
namespace {

constexpr int kSkinnyDepth = 1024;

struct SkinnyWorkspace {
  Complex sums[kSkinnyRows][kStreamCols / kLanes];
  // Eq. 11's two rows for each row of x, laid out like a row of w.
  alignas(64) float augmented[kSkinnyRows][2][2 * kSkinnyDepth + 2 * kLanes];
};
static_assert(sizeof(SkinnyWorkspace) <= 4 * kWorkspaceFloats);

// Against interleaved weights the rows are (Re x, -Im x) and (Im x, Re x). Against real ones they
// are Re x and Im x.
inline void augment(const View& x, int row, int depth, const View& w, float* for_re,
                    float* for_im) {
  const View re_row{for_re, 0, 0, element_floats(w), w.complex};
  const View im_row{for_im, 0, 0, element_floats(w), w.complex};
  const Vec sign = splat(w.conjugate ? -1 : 1);
  for (int k = 0; k < depth; k += kLanes) {
    const Complex z = read(x, row, k, depth - k);
    write(re_row, 0, k, kLanes, {z.re, -z.im * sign});
    write(im_row, 0, k, kLanes, {z.im, z.re * sign});
  }
}

// Dot products of the two augmented rows with `count` dense rows of w, one result a lane.
inline Complex dot_products(const float* for_re, const float* for_im, const float* w, int64_t pitch,
                            int count, int floats) {
  constexpr int kAtOnce = kLanes / 2;
  Vec re[kLanes], im[kLanes];
  for (int first = 0; first < kLanes; first += kAtOnce) {
    Complex sums[kAtOnce];
    const float* rows[kAtOnce];
#pragma GCC unroll 8
    for (int i = 0; i < kAtOnce; ++i) {
      sums[i] = Complex{}, rows[i] = w + at_most(count - 1, first + i) * pitch;
    }
    const auto step = [&](int k, auto load_weights) {
      const Vec a = load(for_re + k), b = load(for_im + k);
#pragma GCC unroll 8
      for (int i = 0; i < kAtOnce; ++i) {
        const Vec weights = load_weights(rows[i] + k);
        sums[i] = {fma(a, weights, sums[i].re), fma(b, weights, sums[i].im)};
      }
    };
    if (first < count) {
      int k = 0;
      for (; k + kLanes <= floats; k += kLanes) step(k, [](const float* p) { return load(p); });
      if (k < floats) step(k, [&](const float* p) { return load_first(p, floats - k); });
    }
#pragma GCC unroll 8
    for (int i = 0; i < kAtOnce; ++i) re[first + i] = sums[i].re, im[first + i] = sums[i].im;
  }
  return {lane_sums(re), lane_sums(im)};
}

inline void sum_along_depth(const View& x, const View& w, int rows, int cols, int64_t total_depth,
                            SkinnyWorkspace& space) {
  for (int64_t k = 0; k < total_depth; k += kSkinnyDepth) {
    const int depth = at_most(kSkinnyDepth, total_depth - k);
    for (int row = 0; row < rows; ++row) {
      augment(offset(x, 0, 0, k), row, depth, w, space.augmented[row][0], space.augmented[row][1]);
    }
    for (int col = 0; col < cols; col += kLanes) {
      for (int row = 0; row < rows; ++row) {
        Complex& sum = space.sums[row][col / kLanes];
        sum = sum + dot_products(space.augmented[row][0], space.augmented[row][1],
                                 offset(w, 0, col, k).data, w.row_stride, cols - col,
                                 depth * element_floats(w));
      }
    }
  }
}

// Adds x[row, k] times column k of w to the row's sums, a few columns at a time.
inline void sum_across_columns(const View x, const View columns, int rows, int cols, int64_t depth,
                               SkinnyWorkspace& space) {
  constexpr int kAtOnce = 8;
  for (int64_t k = 0; k < depth; k += kAtOnce) {
    const int count = at_most(kAtOnce, depth - k);
    for (int row = 0; row < rows; ++row) {
      Complex factors[kAtOnce];
      for (int i = 0; i < count; ++i) {
        const float* p = offset(x, 0, row, k + i).data;
        factors[i] = {splat(p[0]), splat(!x.complex ? 0 : x.conjugate ? -p[1] : p[1])};
      }
      for (int col = 0; col < cols; col += kLanes) {
        Complex by_re{}, by_im{};
        for (int i = 0; i < count; ++i) {
          const Complex w = read(columns, k + i, col, cols - col);
          const auto [re, im] = factors[i];
          by_re = {fma(re, w.re, by_re.re), fma(re, w.im, by_re.im)};
          by_im = {fma(im, w.re, by_im.re), fma(im, w.im, by_im.im)};
        }
        Complex& sum = space.sums[row][col / kLanes];
        sum = sum + Complex{by_re.re - by_im.im, by_re.im + by_im.re};
      }
    }
  }
}

inline void skinny_product(const Product& p, const Block& block, float* workspace) {
  auto& space = *reinterpret_cast<SkinnyWorkspace*>(workspace);
  const View x = offset(p.x, block.group, block.row, 0), w = offset(p.w, block.group, block.col, 0);
  const int rows = block.rows, cols = block.cols;
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; col += kLanes) space.sums[row][col / kLanes] = Complex{};
  }
  if (has_dense_rows(w) && p.k > 1) {
    sum_along_depth(x, w, rows, cols, p.k, space);
  } else {
    sum_across_columns(x, transposed(w), rows, cols, p.k, space);
  }
  // Row by row, since in a product that the driver has transposed the bias changes with the row.
  for (int row = 0; row < rows; ++row) {
    finish(p, {block.group, block.row + row, block.col, 1, cols}, space.sums[row], 0);
  }
}

}  // namespace
}  // namespace cplx
