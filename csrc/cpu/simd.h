// The vector type of the instruction set that this unit is compiled for. Arithmetic, comparisons
// and `?:` are the compiler's vector extensions; only what those lack is spelled per set.
#pragma once

#include <cstdint>
#include <utility>

#if defined(__AVX2__) || defined(__SSE2__)
#include <immintrin.h>
#endif

#include "kernels.h"

namespace cplx {
namespace {

// A microkernel's tile is kTileRows by two vectors, which fills the register file.
#if defined(__AVX512F__)
constexpr int kLanes = 16, kTileRows = 12;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kTileRows = 6;
#else
constexpr int kLanes = 4, kTileRows = 6;
#endif
constexpr int kTileCols = 2 * kLanes;

using Vec = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using UnalignedVec = float __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

CPLX_INLINE Vec load(const float* p) { return *reinterpret_cast<const UnalignedVec*>(p); }
CPLX_INLINE void store(float* p, Vec v) { *reinterpret_cast<UnalignedVec*>(p) = v; }

// load_first and store_first touch only the first `count` floats, for any count.
#if defined(__AVX512F__)

CPLX_INLINE Vec splat(float x) { return _mm512_set1_ps(x); }
CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
CPLX_INLINE Vec sqrt(Vec x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
CPLX_INLINE bool any(Ints mask) { return _mm512_movepi32_mask(__m512i(mask)); }
CPLX_INLINE __mmask16 first(int count) {
  return count >= kLanes ? 0xffff : count <= 0 ? 0 : (1 << count) - 1;
}
CPLX_INLINE Vec load_first(const float* p, int count) {
  return _mm512_maskz_loadu_ps(first(count), p);
}
CPLX_INLINE void store_first(float* p, Vec v, int count) {
  _mm512_mask_storeu_ps(p, first(count), v);
}

#else

#if defined(__AVX2__)
CPLX_INLINE Vec splat(float x) { return _mm256_set1_ps(x); }
CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
CPLX_INLINE Vec sqrt(Vec x) { return _mm256_sqrt_ps(x); }
CPLX_INLINE bool any(Ints mask) { return _mm256_movemask_ps(Vec(mask)); }
CPLX_INLINE Vec load_first(const float* p, int count) {
  return _mm256_maskload_ps(p, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count));
}
#else
CPLX_INLINE Vec splat(float x) { return Vec{x, x, x, x}; }
CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
CPLX_INLINE Vec sqrt(Vec x) {
  for (int i = 0; i < kLanes; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
}
CPLX_INLINE bool any(Ints mask) { return mask[0] | mask[1] | mask[2] | mask[3]; }
CPLX_INLINE Vec load_first(const float* p, int count) {
  return Vec{count > 0 ? p[0] : 0, count > 1 ? p[1] : 0, count > 2 ? p[2] : 0,
             count > 3 ? p[3] : 0};
}
#endif

// AVX2's masked store is microcoded on AMD, so it is not used.
CPLX_INLINE void store_first(float* p, Vec v, int count) {
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; ++i) {
    if (i < count) p[i] = v[i];
  }
}

#endif

// Lane i of the result is lane Pick(i) of a followed by b.
template <int (*Pick)(int), int... Lane>
CPLX_INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, Lane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pick(Lane)...);
#else
  constexpr Ints kPicks{Pick(Lane)...};
  return __builtin_shuffle(a, b, kPicks);
#endif
}

template <int (*Pick)(int)>
CPLX_INLINE Vec shuffle(Vec a, Vec b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, kLanes>());
}

constexpr int evens(int i) { return 2 * i; }
constexpr int odds(int i) { return 2 * i + 1; }
constexpr int zip_low(int i) { return i / 2 + i % 2 * kLanes; }
constexpr int zip_high(int i) { return zip_low(i) + kLanes / 2; }

#if defined(__AVX2__) && !defined(__AVX512F__)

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

#else

CPLX_INLINE void transpose(Vec (&rows)[kLanes]) {
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    Vec zipped[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      zipped[2 * i] = shuffle<zip_low>(rows[i], rows[i + kLanes / 2]);
      zipped[2 * i + 1] = shuffle<zip_high>(rows[i], rows[i + kLanes / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = zipped[i];
  }
}

#endif

// Lane i of the result is the sum of all lanes of rows[i]. Overwrites `rows`.
CPLX_INLINE Vec lane_sums(Vec (&rows)[kLanes]) {
#pragma GCC unroll 4
  for (int count = kLanes / 2; count >= 1; count /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) {
      const Vec a = rows[2 * i], b = rows[2 * i + 1];
      rows[i] = shuffle<evens>(a, b) + shuffle<odds>(a, b);
    }
  }
  return rows[0];
}

CPLX_INLINE Vec abs(Vec x) { return Vec(Ints(x) & INT32_MAX); }
CPLX_INLINE Vec with_sign_of(Vec x, Vec sign) { return Vec(Ints(x) ^ (Ints(sign) & INT32_MIN)); }

}  // namespace
}  // namespace cplx
