// The instruction set that this unit is compiled for, and what is built on any set. A set's header
// defines:
//
//   fma, sqrt, any            a b + c; the square root; whether any lane of a mask is set
//   load_first, store_first   touch only the first `count` reals, for any count
//   kTileRows                 a tile of sums is this many rows of two vectors, and fills the
//                             registers; a multiple of 3
//   kBlockRows, kBlockCols    the largest task of the packed product
//   kBlockDepth, kStripRows   its packed weights, three planes of kBlockDepth x kBlockCols, stay in
//                             L2 while strips of kStripRows rows of x pass by
#pragma once

#include CPLX_SET_HEADER

namespace cplx::CPLX_UNIT {

constexpr int kTileCols = 2 * kLanes;

constexpr int kMantissaBits = kDouble ? 52 : 23, kExponentBias = kDouble ? 1023 : 127;
constexpr Int kSignBit = Int{1} << (8 * sizeof(Int) - 1);
constexpr Real kInfinity = __builtin_inff();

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

CPLX_INLINE Real sum_of_lanes(Vec v) {
#pragma GCC unroll 4
  for (int count = kLanes; count > 1; count /= 2) v = shuffle<evens>(v, v) + shuffle<odds>(v, v);
  return v[0];
}

// Stops the compiler from loading a value anew for each instruction that uses it.
CPLX_INLINE Vec in_register(Vec v) {
#if defined(__x86_64__)
  asm("" : "+v"(v));
#endif
  return v;
}

CPLX_INLINE Vec abs(Vec x) { return Vec(Ints(x) & ~kSignBit); }
CPLX_INLINE Vec with_sign_of(Vec x, Vec sign) { return Vec(Ints(x) ^ (Ints(sign) & kSignBit)); }

// These two return x where it is NaN.
CPLX_INLINE Vec no_less_than(Vec floor, Vec x) { return floor > x ? floor : x; }
CPLX_INLINE Vec no_more_than(Vec ceiling, Vec x) { return ceiling < x ? ceiling : x; }

// Moves `low` into `high`, but for the rounding error of doing so, which stays behind. A long sum
// that is added up in `low` and carried now and then has an error that does not grow with its
// length.
CPLX_INLINE void carry(Vec& high, Vec& low) {
  const Vec sum = high + low;
  low = abs(sum) < kInfinity ? (high - sum) + low : Vec{};
  high = sum;
}

}  // namespace cplx::CPLX_UNIT
