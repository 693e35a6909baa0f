// AVX2 with fused multiply-add: 16 registers of 32 bytes.
#pragma once

#include <immintrin.h>

#define CPLX_VECTOR_BYTES 32
#include "vector.h"

namespace cplx::CPLX_UNIT {

// See simd.h for what these mean.
constexpr int kTileRows = 6, kStripRows = 48;
constexpr int kBlockRows = 768, kBlockCols = 1024 / sizeof(Real), kBlockDepth = 192;

CPLX_INLINE bool any(Ints mask) { return _mm256_movemask_ps(__m256(mask)); }

// The masked store is microcoded on AMD, so it is not used.
CPLX_INLINE void store_first(Real* p, Vec v, int count) { store_lane_by_lane(p, v, count); }

#if CPLX_REAL_BYTES == 8

CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_pd(a, b, c); }
CPLX_INLINE Vec sqrt(Vec x) { return _mm256_sqrt_pd(x); }
CPLX_INLINE Vec load_first(const Real* p, int count) {
  return _mm256_maskload_pd(p, __m256i(Ints{0, 1, 2, 3} < count));
}

#else

CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
CPLX_INLINE Vec sqrt(Vec x) { return _mm256_sqrt_ps(x); }
CPLX_INLINE Vec load_first(const Real* p, int count) {
  return _mm256_maskload_ps(p, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count));
}

// AVX2 moves single floats quickly only within a half of a vector. These versions cross between the
// halves once, at the end, where the general ones would do so in every shuffle.
template <>
CPLX_INLINE Vec shuffle<evens>(Vec a, Vec b) {
  return Vec(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(a, b, 0x88)), 0xd8));
}

template <>
CPLX_INLINE Vec shuffle<odds>(Vec a, Vec b) {
  return Vec(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(a, b, 0xdd)), 0xd8));
}

CPLX_INLINE void transpose(Vec (&rows)[kLanes]) {
  Vec pairs[kLanes], fours[kLanes];
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; i += 2) {
    const int from = i / 4 * 4 + i % 4 / 2;
    fours[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
    fours[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    rows[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
  }
}

#endif

}  // namespace cplx::CPLX_UNIT
