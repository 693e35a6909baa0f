// The vector type, of CPLX_VECTOR_BYTES bytes. Arithmetic, comparisons and `?:` are the compiler's
// vector extensions. An instruction set's header includes this one, and adds what those lack.
//
// CPLX_UNIT names the set and the width of number that are being compiled, as in avx2_float. All
// kernel code is in that namespace, so the linker never merges one set's code into another's.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "../runtime/machine.h"

namespace cplx::CPLX_UNIT {

using Real = CPLX_REAL;
using View = ViewOf<Real>;
constexpr bool kDouble = sizeof(Real) == 8;
constexpr int kLanes = CPLX_VECTOR_BYTES / sizeof(Real);

// A constant that differs between single and double precision.
constexpr Real by_width(double for_float, double for_double) {
  return kDouble ? for_double : for_float;
}

using Int = std::conditional_t<kDouble, int64_t, int32_t>;
using Vec = Real __attribute__((vector_size(CPLX_VECTOR_BYTES)));
using Ints = Int __attribute__((vector_size(CPLX_VECTOR_BYTES)));
// Only in a typedef does Clang lower an alignment. In a `using`, its loads would be aligned ones.
typedef Real UnalignedVec
    __attribute__((vector_size(CPLX_VECTOR_BYTES), aligned(sizeof(Real)), may_alias));
static_assert(alignof(UnalignedVec) == sizeof(Real));

CPLX_INLINE Vec splat(Real x) { return x - Vec{}; }
CPLX_INLINE Vec load(const Real* p) { return *reinterpret_cast<const UnalignedVec*>(p); }
CPLX_INLINE void store(Real* p, Vec v) { *reinterpret_cast<UnalignedVec*>(p) = v; }

// For sets with no masked access: touch only the first `count` reals, for any count.
CPLX_INLINE Vec load_lane_by_lane(const Real* p, int count) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return Vec{(kLane < count ? p[kLane] : 0)...};
  }(std::make_integer_sequence<int, kLanes>());
}

CPLX_INLINE void store_lane_by_lane(Real* p, Vec v, int count) {
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; ++i) {
    if (i < count) p[i] = v[i];
  }
}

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

// A template, so that a set may overload it.
template <typename = void>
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

}  // namespace cplx::CPLX_UNIT
