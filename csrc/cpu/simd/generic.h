// Portable C++, for any processor.
#pragma once

#define CPLX_VECTOR_BYTES 16
#include "vector.h"

namespace cplx::CPLX_UNIT {

// See simd.h for what these mean.
constexpr int kTileRows = 6, kStripRows = 48;
constexpr int kBlockRows = 768, kBlockCols = 1024 / sizeof(Real), kBlockDepth = 192;

CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }

CPLX_INLINE Vec sqrt(Vec x) {
  for (int i = 0; i < kLanes; ++i) x[i] = kDouble ? __builtin_sqrt(x[i]) : __builtin_sqrtf(x[i]);
  return x;
}

CPLX_INLINE bool any(Ints mask) {
  Int all = 0;
  for (int i = 0; i < kLanes; ++i) all |= mask[i];
  return all;
}

CPLX_INLINE Vec load_first(const Real* p, int count) { return load_lane_by_lane(p, count); }
CPLX_INLINE void store_first(Real* p, Vec v, int count) { store_lane_by_lane(p, v, count); }

}  // namespace cplx::CPLX_UNIT
