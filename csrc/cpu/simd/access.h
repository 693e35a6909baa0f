// Moves up to kLanes elements between a row of a View and registers, whatever its layout.
#pragma once

#include "complex.h"

namespace cplx::CPLX_UNIT {

__attribute__((noinline)) inline Vec gather(const Real* p, int64_t stride, int count) {
  if (stride == 0 && count >= kLanes) return splat(*p);
  Vec v{};
  for (int i = 0; i < at_most(kLanes, count); ++i) v[i] = p[i * stride];
  return v;
}

__attribute__((noinline)) inline void scatter(Real* p, int64_t stride, Vec v, int count) {
  for (int i = 0; i < at_most(kLanes, count); ++i) p[i * stride] = v[i];
}

// `count` is how many elements the row has left. Lanes past it are zero, as is the imaginary part
// of a real view.
CPLX_INLINE Complex read(const View& view, int64_t row, int64_t col, int count) {
  const Real* p = view.data + row * view.row_stride + col * view.col_stride;
  if (!view.complex) {
    if (view.col_stride != 1) return {gather(p, view.col_stride, count), Vec{}};
    return {count >= kLanes ? load(p) : load_first(p, count), Vec{}};
  }
  Complex z;
  if (__builtin_expect(view.col_stride == 2, 1)) {
    const bool whole = __builtin_expect(count >= kLanes, 1);
    const Vec low = whole ? load(p) : load_first(p, 2 * count);
    const Vec high = whole ? load(p + kLanes) : load_first(p + kLanes, 2 * count - kLanes);
    z = {shuffle<evens>(low, high), shuffle<odds>(low, high)};
  } else {
    z = {gather(p, view.col_stride, count), gather(p + 1, view.col_stride, count)};
  }
  return {z.re, view.conjugate ? -z.im : z.im};
}

// A real view takes the real part.
CPLX_INLINE void write(const View& view, int64_t row, int64_t col, int count, Complex z) {
  Real* p = view.data + row * view.row_stride + col * view.col_stride;
  if (__builtin_expect(!has_dense_rows(view), 0)) {
    scatter(p, view.col_stride, z.re, count);
    if (view.complex) scatter(p + 1, view.col_stride, z.im, count);
  } else if (!view.complex) {
    count >= kLanes ? store(p, z.re) : store_first(p, z.re, count);
  } else if (count >= kLanes) {
    store(p, shuffle<zip_low>(z.re, z.im));
    store(p + kLanes, shuffle<zip_high>(z.re, z.im));
  } else {
    store_first(p, shuffle<zip_low>(z.re, z.im), 2 * count);
    store_first(p + kLanes, shuffle<zip_high>(z.re, z.im), 2 * count - kLanes);
  }
}

}  // namespace cplx::CPLX_UNIT
