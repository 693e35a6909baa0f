// The product of one or two rows of weights with patches: for depthwise layers, single outputs and
// short windows on few inputs. Eq. 11 is computed as it stands, on weights that are not packed.
#pragma once

#include "../product/blocked.h"
#include "patches.h"
#include "unpack.h"

namespace cplx::CPLX_UNIT {

constexpr int kThinVectors = kTileRows >= 12 ? 4 : 2;
static_assert(kThinVectors * kLanes <= kSlack);

// Adds one block of depth to the rows' sums, or with `fresh` starts them.
template <int kRows, bool kComplexX, bool kComplexW>
__attribute__((noinline)) void thin_rows(const View w, int depth, const PatchColumns& columns,
                                         bool fresh, const SumRows sums) {
  const PatchColumns::Panel panel = columns.panel(0);
  Real factors[kThinDepth][kRows][2];
  for (int row = 0; row < kRows; ++row) {
    for (int k = 0; k < depth; ++k) {
      const Real* p = offset(w, 0, row, k).data;
      factors[k][row][0] = p[0];
      factors[k][row][1] = !kComplexW ? 0 : w.conjugate ? -p[1] : p[1];
    }
  }
  for (int lane = 0; lane < columns.count(); lane += kThinVectors * kLanes) {
    Vec re[kRows * kThinVectors] = {}, im[kRows * kThinVectors] = {};
    for (int k = 0; k < depth; ++k) {
      const Real* at = panel.re.lanes + lane + panel.re.place[k];
#pragma GCC unroll 4
      for (int v = 0; v < kThinVectors; ++v) {
        const Vec x_re = load(at + v * kLanes);
        const Vec x_im = kComplexX ? load(at + v * kLanes + panel.plane_size) : Vec{};
#pragma GCC unroll 2
        for (int row = 0; row < kRows; ++row) {
          const int i = row * kThinVectors + v;
          const Vec w_re = splat(factors[k][row][0]), w_im = splat(factors[k][row][1]);
          re[i] = fma(w_re, x_re, re[i]);
          if constexpr (kComplexX) im[i] = fma(w_re, x_im, im[i]);
          if constexpr (kComplexW) im[i] = fma(w_im, x_re, im[i]);
          if constexpr (kComplexX && kComplexW) re[i] = fma(-w_im, x_im, re[i]);
        }
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kThinVectors; ++i) {
      const SumRows row = sums.from(i / kThinVectors);
      const int at = lane + i % kThinVectors * kLanes;
      row.set(at, fresh ? Complex{re[i], im[i]} : row.get(at) + Complex{re[i], im[i]});
    }
  }
}

template <bool kComplexX, bool kComplexW>
void thin_product_with(const View& w, int rows, const Depth& total, PatchColumns& columns,
                       const SumRows& sums) {
  for (int64_t k = 0, depth; k == 0 || k < total.length; k += at_least(1, depth)) {
    depth = total.block_at(k);
    columns.load(k, depth);
    for (int row = 0; row < rows; row += 2) {
      (row + 1 < rows ? thin_rows<2, kComplexX, kComplexW>
                      : thin_rows<1, kComplexX, kComplexW>)(offset(w, 0, row, k), depth, columns,
                                                            k == 0, sums.from(row));
    }
  }
}

inline void thin_product(const View& w, int rows, const Depth& depth, bool complex_x,
                         PatchColumns& columns, const SumRows& sums) {
  (!complex_x   ? thin_product_with<false, true>
   : !w.complex ? thin_product_with<true, false>
                : thin_product_with<true, true>)(w, rows, depth, columns, sums);
}

}  // namespace cplx::CPLX_UNIT
