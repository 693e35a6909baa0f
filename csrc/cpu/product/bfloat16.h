// The arithmetic of "medium" precision, where the processor has bfloat16 dot products.
#pragma once

#include "pack.h"

#if defined(CPLX_BFLOAT16_DOT)

namespace cplx::CPLX_UNIT {

// Packed planes are rounded in place, leaving two steps of depth in each float's 32 bits. The
// microkernel then runs unchanged, over half as many steps.
struct Bfloat16Step {
  static constexpr int kDepth = 2;

  static CPLX_INLINE Vec add_product(Vec a, Vec b, Vec sum) { return bfloat16_dot(a, b, sum); }

  static void narrow_input(float* plane, int rows, int depth) {
    for (int row = 0; row < rows; ++row) {
      float* p = plane + InputLayout::at(row, 0);
      for (int k = 0; k < depth; k += 2 * kLanes) {
        store(p + k / 2,
              to_bfloat16(load(p + k), k + kLanes < depth ? load(p + k + kLanes) : Vec{}));
      }
    }
  }

  static void narrow_weight(float* plane, int depth) {
    for (int k = 0; k < depth; k += 2) {
      for (int col = 0; col < kTileCols; col += kLanes) {
        const Vec even = load(plane + WeightLayout::at(k, col));
        const Vec odd = load(plane + WeightLayout::at(k + 1, col));
        store(plane + WeightLayout::at(k / 2, col),
              to_bfloat16(shuffle<zip_low>(even, odd), shuffle<zip_high>(even, odd)));
      }
    }
  }
};

}  // namespace cplx::CPLX_UNIT

#endif
