// NEON, which every 64-bit Arm processor has: 32 registers of 16 bytes, with fused multiply-add.
#pragma once

#include <arm_neon.h>

#define CPLX_VECTOR_BYTES 16
#include "vector.h"

namespace cplx::CPLX_UNIT {

// See simd.h for what these mean. The tile takes 24 registers and the weights two. No instruction
// broadcasts from memory as it multiplies, so the values of x pass through the other six.
constexpr int kTileRows = 12, kStripRows = 48;
constexpr int kBlockRows = 768, kBlockCols = 1024 / sizeof(Real), kBlockDepth = 192;

CPLX_INLINE bool any(Ints mask) { return vmaxvq_u32(uint32x4_t(mask)); }

// There is no masked access.
CPLX_INLINE Vec load_first(const Real* p, int count) { return load_lane_by_lane(p, count); }
CPLX_INLINE void store_first(Real* p, Vec v, int count) { store_lane_by_lane(p, v, count); }

#if CPLX_REAL_BYTES == 8

CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f64(c, a, b); }
CPLX_INLINE Vec sqrt(Vec x) { return vsqrtq_f64(x); }

#else

CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
CPLX_INLINE Vec sqrt(Vec x) { return vsqrtq_f32(x); }

#endif

}  // namespace cplx::CPLX_UNIT
