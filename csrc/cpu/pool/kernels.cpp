// Each element gets one integer key, so that pooling is a plain maximum, which compilers vectorise.
// The high bits are those of the modulus, rounded to a float as torch has it, and halved so that it
// cannot overflow. The low bits hold the pixel, and so break ties.
#include "kernels.h"

namespace cplx::CPLX_UNIT {
namespace {

constexpr int64_t kLow = kMostPooledPixels - 1;
// Above infinity. The pixel counts up from it, and down from kLow in all other keys.
constexpr int64_t kNaN = 0x7fc0000000000000;

CPLX_INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
CPLX_INLINE int64_t moved(int64_t key, int64_t by) { return key >= kNaN ? key + by : key - by; }

CPLX_INLINE int64_t key_of(const float* z, int64_t pixel) {
  const double re = 0.5f * z[0], im = 0.5f * z[1];
  const bool infinite =
      (__builtin_fabs(re) == __builtin_inf()) | (__builtin_fabs(im) == __builtin_inf());
  const float modulus = __builtin_sqrt(infinite ? __builtin_inf() : re * re + im * im);
  const int64_t bits = __builtin_bit_cast(uint32_t, modulus);
  return modulus == modulus ? (bits << 32 | kLow) - pixel : kNaN + pixel;
}

// Takes the maximum down each column of the rows, and then along the windows.
void pool_row(const PoolAxis& axis, int64_t inner, const WindowRow& row) {
  int64_t* __restrict columns = row.scratch;
  int64_t* __restrict best = row.pixels;
  const int64_t length = axis.size * inner, outputs = axis.windows * inner, stride = axis.stride;
  for (int64_t r = 0; r < row.rows; ++r) {
    const int64_t start = row.starts[r];
    const float* x = row.plane + 2 * start * inner;
    for (int64_t i = 0; i < length; ++i) {
      columns[i] = larger(key_of(x + 2 * i, start), r ? columns[i] : 0);
    }
  }
  if (inner == 1) {
    for (int64_t i = 0; i < length; ++i) columns[i] = moved(columns[i], i);
  }
  // A dilated window can miss a very small input. It then points at the first pixel.
  for (int64_t i = 0; i < outputs; ++i) best[i] = -1;
  for (int64_t t = 0; row.rows && t < axis.taps; ++t) {
    const auto [first, begin, end] = row.taps[t];
    if (inner == 1) {
      for (int64_t w = begin; w < end; ++w) best[w] = larger(best[w], columns[first + w * stride]);
      continue;
    }
    for (int64_t w = begin, at = first + w * stride; w < end; ++w, at += stride) {
      for (int64_t c = 0; c < inner; ++c) {
        best[w * inner + c] = larger(best[w * inner + c], moved(columns[at * inner + c], at));
      }
    }
  }
  for (int64_t i = 0; i < outputs; ++i) best[i] = (best[i] >= kNaN ? best[i] : ~best[i]) & kLow;
  const float* const plane = row.plane;
  float* const y = row.y;
  for (int64_t i = 0, c = 0; i < outputs; ++i, c = c + 1 < inner ? c + 1 : 0) {
    __builtin_memcpy(y + 2 * i, plane + 2 * (best[i] * inner + c), 2 * sizeof(float));
  }
}

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(PoolKernels) = {CPLX_UNIT::pool_row};
}
