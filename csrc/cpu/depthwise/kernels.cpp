// Only floats take this route.
#if CPLX_REAL_BYTES == 4

#include "kernels.h"

#include "../tiled/cells.h"

namespace cplx::CPLX_UNIT {
namespace {

// The taps under which `count` results from `index` on meet any cell that exists.
Progression taps_that_meet(const Progression& cells, const Meeting& m, int64_t index, int count) {
  const int64_t reach = (count - 1) * m.stride;
  return within(cells.existing() + reach, m.first + index * m.stride + reach - cells.low,
                m.dilation, m.taps);
}

void convolve(const Strip& source, const Real* window, const Meeting& down, const Meeting& across,
              const Strip& target) {
  // The sums are moved out of the registers after about this many terms, so that none grows long.
  constexpr int kTerms = 48;
  const int64_t stride = across.stride * kCell, dilation = across.dilation * kCell;
  for (int64_t row = 0; row < target.rows.count; ++row) {
    const Progression rows = taps_that_meet(source.rows, down, row, 1);
    for (int64_t col = 0; col < target.cols.count; col += kAbreast) {
      const Progression cols = taps_that_meet(source.cols, across, col, kAbreast);
      for (int lane = 0; lane < source.channels; lane += kLanes) {
        Real* const to = target.cells + row * target.pitch + col * kCell + lane;
        Vec re[kAbreast] = {}, im[kAbreast] = {};
        for (int i = 0; i < kAbreast; ++i) store_cell(to + i * kCell, Complex{});
        const auto move_out = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 4
          for (int i = 0; i < kAbreast; ++i) {
            store_cell(to + i * kCell, load_cell(to + i * kCell) + Complex{re[i], im[i]});
            re[i] = im[i] = Vec{};
          }
        };
        for (int64_t u = rows.low, terms = 0; u < rows.high; ++u) {
          const int64_t line = (down.first + row * down.stride + u * down.dilation) * source.pitch +
                               across.first * kCell + col * stride + lane;
          for (int64_t v = cols.low; v < cols.high; v += kTerms) {
            const int count = at_most(kTerms, cols.high - v);
            const Real* w = window + (u * across.taps + v) * kCell + lane;
            for (int64_t k = 0, at = line + v * dilation; k < count; ++k, at += dilation) {
              const Complex tap = load_cell(w + k * kCell);
#pragma GCC unroll 4
              for (int i = 0; i < kAbreast; ++i) {
                const Complex x = load_cell(source.cells + at + i * stride);
                const Vec x_re = in_register(x.re), x_im = in_register(x.im);
                re[i] = fma(-tap.im, x_im, fma(tap.re, x_re, re[i]));
                im[i] = fma(tap.im, x_re, fma(tap.re, x_im, im[i]));
              }
            }
            if ((terms += count) >= kTerms) move_out(), terms = 0;
          }
        }
        move_out();
      }
    }
  }
}

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(DepthwiseKernels) = {CPLX_UNIT::convolve};
}

#endif
