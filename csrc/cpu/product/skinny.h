// The product of at most kSkinnyRows rows. Each weight is used too few times to repay packing, so
// it is read where it lies, along whichever axis is dense.
#pragma once

#include "../epilogue/epilogue.h"
#include "kernels.h"

namespace cplx::CPLX_UNIT {

constexpr int kSkinnyDepth = 64 * kLanes;

struct SkinnyWorkspace {
  // The sums of a long product are carried to `high` now and then.
  Complex sums[kSkinnyRows][kSkinnyCols / kLanes], high[kSkinnyRows][kSkinnyCols / kLanes];
  // Eq. 11's two rows for each row of x, laid out like a row of w.
  alignas(64) Real augmented[kSkinnyRows][2][2 * kSkinnyDepth + 2 * kLanes];
};
static_assert(sizeof(SkinnyWorkspace) <= kWorkspaceBytes);

// Against interleaved weights the rows are (Re x, -Im x) and (Im x, Re x). Against real ones they
// are Re x and Im x.
inline void augment(const View& x, int row, int depth, const View& w, Real* for_re, Real* for_im) {
  const View re_row{for_re, 0, 0, parts(w), w.complex};
  const View im_row{for_im, 0, 0, parts(w), w.complex};
  const Vec sign = splat(w.conjugate ? -1 : 1);
  for (int k = 0; k < depth; k += kLanes) {
    const Complex z = read(x, row, k, depth - k);
    write(re_row, 0, k, kLanes, {z.re, -z.im * sign});
    write(im_row, 0, k, kLanes, {z.im, z.re * sign});
  }
}

// Dot products of the two augmented rows with `count` dense rows of w, one result a lane.
inline Complex dot_products(const Real* for_re, const Real* for_im, const Real* w, int64_t pitch,
                            int count, int reals) {
  constexpr int kAtOnce = kLanes / 2;
  Vec re[kLanes], im[kLanes];
  for (int first = 0; first < kLanes; first += kAtOnce) {
    Complex sums[kAtOnce];
    const Real* rows[kAtOnce];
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
      for (; k + kLanes <= reals; k += kLanes) step(k, [](const Real* p) { return load(p); });
      if (k < reals) step(k, [&](const Real* p) { return load_first(p, reals - k); });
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
                                 depth * parts(w));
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
        const Real* p = offset(x, 0, row, k + i).data;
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
        // A real x has no second part, whose zeros would turn an infinite weight into NaN.
        sum = sum + (x.complex ? Complex{by_re.re - by_im.im, by_re.im + by_im.re} : by_re);
      }
    }
  }
}

inline void skinny_product(const ProductOf<Real>& p, const Block& block, void* workspace) {
  auto& space = *static_cast<SkinnyWorkspace*>(workspace);
  const View x = offset(p.x, block.group, block.row, 0), w = offset(p.w, block.group, block.col, 0);
  const int rows = block.rows, cols = block.cols;
  const auto for_each_sum = [&](auto visit) {
    for (int row = 0; row < rows; ++row) {
      for (int v = 0; v * kLanes < cols; ++v) visit(space.high[row][v], space.sums[row][v]);
    }
  };
  const bool along_depth = has_dense_rows(w) && p.k > 1;
  const int64_t between_carries = along_depth ? 16 * kSkinnyDepth : 256;
  const bool carries = p.k > between_carries;
  for_each_sum([&](Complex& high, Complex& sum) {
    sum = Complex{};
    if (carries) high = Complex{};
  });
  for (int64_t k = 0; k < p.k; k += between_carries) {
    const View x_part = offset(x, 0, 0, k), w_part = offset(w, 0, 0, k);
    const int64_t depth = at_most(between_carries, p.k - k);
    if (along_depth) {
      sum_along_depth(x_part, w_part, rows, cols, depth, space);
    } else {
      sum_across_columns(x_part, transposed(w_part), rows, cols, depth, space);
    }
    if (carries) for_each_sum([](Complex& high, Complex& sum) { carry(high, sum); });
  }
  // Row by row, since in a product that the driver has transposed the bias changes with the row.
  for (int row = 0; row < rows; ++row) {
    finish(p.epilogue, {block.group, block.row + row, block.col, 1, cols},
           (carries ? space.high : space.sums)[row], 0);
  }
}

}  // namespace cplx::CPLX_UNIT
