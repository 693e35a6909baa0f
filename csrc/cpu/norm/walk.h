// How the passes read elements and tables.
#pragma once

#include "../simd/access.h"
#include "../simd/prefetch.h"
#include "kernels.h"

namespace cplx::CPLX_UNIT {

constexpr int kRun = kRunOf<Real>, kRunVectors = kRun / kLanes;

// Up to kRun neighbouring elements, which start at column `col` of their row.
struct Run {
  int64_t at, col, ahead;
  int count;

  CPLX_INLINE int vectors() const { return unsigned(count + kLanes - 1) / kLanes; }
  CPLX_INLINE int left(int v) const { return count - v * kLanes; }

  // Vector v of a dense tensor. Both also ask for the lines that a later run will need.
  CPLX_INLINE Complex get(const Real* tensor, int v, bool complex = true) const {
    return complex ? read(at_vector<2>(tensor, v), 0, 0, left(v))
                   : read(at_vector<1>(tensor, v), 0, 0, left(v));
  }
  CPLX_INLINE void put(Real* tensor, int v, Complex z, bool complex = true) const {
    complex ? write(at_vector<2>(tensor, v), 0, 0, left(v), z)
            : write(at_vector<1>(tensor, v), 0, 0, left(v), z);
  }

  // With `padding` in the lanes past the run's end.
  CPLX_INLINE Complex padded(int v, Complex z, Complex padding) const {
    if (__builtin_expect(left(v) >= kLanes, 1)) return z;
    Ints lane;
    for (int i = 0; i < kLanes; ++i) lane[i] = i;
    return {lane < left(v) ? z.re : padding.re, lane < left(v) ? z.im : padding.im};
  }

 private:
  template <int kParts>
  CPLX_INLINE View at_vector(const Real* tensor, int v) const {
    Real* p = const_cast<Real*>(tensor) + kParts * (at + v * kLanes);
    for (int i = 0; i < kParts * kLanes; i += kLineReals) prefetch(p, kParts * ahead + i);
    return {p, 0, 0, kParts, kParts == 2};
  }
};

template <typename Visit>
CPLX_INLINE void for_each_run(const Span& span, Visit visit) {
  constexpr int kAhead = 4 * kRun;
  const bool jumps = span.stride != span.length && span.length < 2 * kAhead;
  const int64_t ahead = jumps ? ceil_div(kAhead, span.length) * span.stride : kAhead;
  int64_t start = span.offset, col = span.begin;
  if (col >= span.length) start += col / span.length * span.stride, col %= span.length;
  for (int64_t left = span.end - span.begin; left > 0;) {
    const int count = at_most(at_most(kRun, left), span.length - col);
    visit(Run{start + col, col, ahead, count});
    left -= count, col += count;
    if (col == span.length) start += span.stride, col = 0;
  }
}

// A table at one vector of columns.
template <bool kVaries>
struct Entries {
  const Real* first;
  int64_t pitch;

  CPLX_INLINE Entries(const Real* table, int64_t pitch, const Run& run, int v)
      : first(kVaries ? table + run.col + v * kLanes : table), pitch(pitch) {}

  CPLX_INLINE Vec operator[](int k) const {
    return kVaries ? load(first + k * pitch) : splat(first[k * pitch]);
  }
  CPLX_INLINE Complex pair(int k) const { return {(*this)[k], (*this)[k + 1]}; }

  // The matrix of entries (a, b; c, d) times z, plus `added`.
  CPLX_INLINE Complex times(int a, int b, int c, int d, Complex z, Complex added) const {
    return {fma((*this)[a], z.re, fma((*this)[b], z.im, added.re)),
            fma((*this)[c], z.re, fma((*this)[d], z.im, added.im))};
  }
  CPLX_INLINE Complex symmetric_times(int k, Complex z, Complex added) const {
    return times(k, k + 1, k + 1, k + 2, z, added);
  }
};

template <bool kVaries>
CPLX_INLINE Entries<kVaries> set_entries(const Real* table, const Run& run, int v) {
  return {table, kVaries ? kRun : 1, run, v};
}

// A vector of doubles, which holds a part of a Vec.
using Doubles = double __attribute__((vector_size(sizeof(Vec))));
constexpr int kDoubleLanes = sizeof(Vec) / sizeof(double), kPieces = kLanes / kDoubleLanes;

template <int kPiece>
CPLX_INLINE Doubles widened(Vec v) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return Doubles{v[kPiece * kDoubleLanes + kLane]...};
  }(std::make_integer_sequence<int, kDoubleLanes>());
}

CPLX_INLINE double sum_of_lanes_in_double(Doubles v) {
  double sums[kDoubleLanes];
  __builtin_memcpy(sums, &v, sizeof(v));
  for (int half = kDoubleLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) sums[i] += sums[i + half];
  }
  return sums[0];
}

}  // namespace cplx::CPLX_UNIT
