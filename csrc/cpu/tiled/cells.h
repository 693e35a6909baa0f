// Cells, as kernels.h describes them.
#pragma once

#include "../simd/complex.h"
#include "kernels.h"

namespace cplx::CPLX_UNIT {

constexpr int kWidth = kTileCols, kCell = 2 * kWidth;

// A block of few channels uses only the first vector of each part.
CPLX_INLINE int lanes_of(int channels) { return channels > kLanes ? kWidth : kLanes; }

CPLX_INLINE Complex load_cell(const Real* p) { return {load(p), load(p + kWidth)}; }
CPLX_INLINE void store_cell(Real* p, Complex z) { store(p, z.re), store(p + kWidth, z.im); }

// Keeps a running pointer as one. The compiler would hold each of its values, and spill them.
template <typename T>
CPLX_INLINE T* opaque(T* p) {
  asm("" : "+r"(p));
  return p;
}

}  // namespace cplx::CPLX_UNIT
