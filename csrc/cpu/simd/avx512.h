// AVX-512: 32 registers of 64 bytes, with masks.
#pragma once

#include <immintrin.h>

#define CPLX_VECTOR_BYTES 64
#include "vector.h"

namespace cplx::CPLX_UNIT {

// See simd.h for what these mean.
constexpr int kTileRows = 12, kStripRows = 48;
constexpr int kBlockRows = 768, kBlockCols = 1024 / sizeof(Real), kBlockDepth = 192;

CPLX_INLINE bool any(Ints mask) { return _mm512_movepi32_mask(__m512i(mask)); }
CPLX_INLINE __mmask16 first(int count) {
  return count >= kLanes ? 0xffff : count <= 0 ? 0 : (1 << count) - 1;
}

#if CPLX_REAL_BYTES == 8

CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_pd(a, b, c); }
CPLX_INLINE Vec sqrt(Vec x) { return _mm512_maskz_sqrt_pd(0xff, x); }
CPLX_INLINE Vec load_first(const Real* p, int count) {
  return _mm512_maskz_loadu_pd(first(count), p);
}
CPLX_INLINE void store_first(Real* p, Vec v, int count) {
  _mm512_mask_storeu_pd(p, first(count), v);
}

#else

CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
CPLX_INLINE Vec sqrt(Vec x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
CPLX_INLINE Vec load_first(const Real* p, int count) {
  return _mm512_maskz_loadu_ps(first(count), p);
}
CPLX_INLINE void store_first(Real* p, Vec v, int count) {
  _mm512_mask_storeu_ps(p, first(count), v);
}

// Not every such processor has these; see has_bfloat16_dot.
#define CPLX_BFLOAT16_DOT
// sum plus, in each lane, the dot product of the two bfloat16 values of a and of b.
CPLX_INLINE Vec bfloat16_dot(Vec a, Vec b, Vec sum) {
  return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
}
CPLX_INLINE Vec to_bfloat16(Vec low, Vec high) { return Vec(_mm512_cvtne2ps_pbh(high, low)); }

#endif

}  // namespace cplx::CPLX_UNIT
