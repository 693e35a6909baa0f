// One tile of the complex product, from real products of packed planes.
//
// Eq. 11:   [ Re z ]   [ Re x  -Im x ] [ Re w ]
//           [ Im z ] = [ Im x   Re x ] [ Im w ]
//
// Eq. 12 is the same with Im x = 0. Where it is safe, the second row costs one product instead of
// two: Im z = (Re x + Im x)(Re w + Im w) - Re x Re w - Im x Im w.
#pragma once

#include "pack.h"

namespace cplx::CPLX_UNIT {

// A tile's height is a multiple of this.
constexpr int kRowStep = kTileRows / 3;

using RealTile = Vec[kTileRows][2];
using ComplexTile = Complex[kTileRows][2];

struct PlainStep {
  static constexpr int kDepth = 1;
  static CPLX_INLINE Vec add_product(Vec a, Vec b, Vec sum) { return fma(a, b, sum); }
};

// The real product of a plane of x and a plane of w, summed in registers. w.next() is where the
// columns of each step of depth lie.
template <typename Step, int kRows, int kVectors, typename Walk>
__attribute__((noinline)) void real_product(const Real* x, Walk w, int steps, Lines& ahead,
                                            RealTile& out) {
  Vec sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Vec{};
  const auto step = [&]() __attribute__((always_inline)) {
    const Real* at = w.next();
    const Vec columns[2] = {load(at), load(at + (kVectors - 1) * kLanes)};
#pragma GCC unroll 12
    for (int row = 0; row < kRows; ++row) {
      const Vec value = splat(x[row * InputLayout::kPitch]);
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        sums[row][v] = Step::add_product(value, columns[v], sums[row][v]);
      }
    }
    ++x;
  };
  const Real* end = x + steps;
  if (steps % 2) step();
  Lines lines = ahead;
  while (x < end) lines.fetch_one(), step(), step();
  ahead = lines;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    out[i / kVectors][i % kVectors] = sums[i / kVectors][i % kVectors];
  }
}

// Which of Eq. 11's four products a call needs. Re x Re w is always among them.
struct Terms {
  bool im_im, re_im, im_re;
  bool all() const { return im_im && re_im && im_re; }
};

inline Terms terms_of(bool complex_x, bool complex_w, bool real_part) {
  return {complex_x && complex_w, complex_w && !real_part, complex_x && !real_part};
}

// sums = earlier + x w, where `earlier` is the sum over previous blocks of depth, or null.
// Each real product fetches some of the Lines that ahead() gives.
template <typename Step, typename Panel>
CPLX_INLINE void complex_product(const Real* x, const Panel& w, int rows, int vectors, int steps,
                                 Terms terms, bool in_three, const Scales& scales, auto ahead,
                                 const ComplexTile* earlier, ComplexTile& sums) {
  using Walk = decltype(w.walk(kRe));
  static constexpr void (*kBySize[3][2])(const Real*, Walk, int, Lines&, RealTile&) = {
      {real_product<Step, kRowStep, 1>, real_product<Step, kRowStep, 2>},
      {real_product<Step, 2 * kRowStep, 1>, real_product<Step, 2 * kRowStep, 2>},
      {real_product<Step, 3 * kRowStep, 1>, real_product<Step, 3 * kRowStep, 2>}};
  static constexpr RealTile kZero = {};
  const auto multiply = kBySize[(rows - 1) / kRowStep][vectors - 1];
  RealTile products[4];
  int used = 0;
  const auto term = [&](bool needed, Plane of_x, Plane of_w) -> const RealTile& {
    if (!needed) return kZero;
    multiply(x + of_x * InputLayout::kPlane, w.walk(of_w), steps, ahead(), products[used]);
    return products[used++];
  };
  const auto combine = [&](auto element) {
    const bool scaled = scales.in_use();
    if (rows == kTileRows && vectors == 2 && !scaled) {
#pragma GCC unroll 24
      for (int i = 0; i < 2 * kTileRows; ++i) {
        const Complex sum = element(i / 2, i % 2);
        sums[i / 2][i % 2] = earlier ? (*earlier)[i / 2][i % 2] + sum : sum;
      }
      return;
    }
    for (int row = 0; row < rows; ++row) {
      for (int v = 0; v < vectors; ++v) {
        const Complex sum = scaled ? scales.undo(element(row, v)) : element(row, v);
        sums[row][v] = earlier ? (*earlier)[row][v] + sum : sum;
      }
    }
  };

  const RealTile& re_re = term(true, kRe, kRe);
  const RealTile& im_im = term(terms.im_im, kIm, kIm);
  if (in_three) {
    const RealTile& sum_sum = term(true, kSum, kSum);
    combine([&](int i, int v) {
      return Complex{re_re[i][v] - im_im[i][v], sum_sum[i][v] - (re_re[i][v] + im_im[i][v])};
    });
  } else {
    const RealTile& im_re = term(terms.im_re, kIm, kRe);
    const RealTile& re_im = term(terms.re_im, kRe, kIm);
    combine([&](int i, int v) {
      return Complex{re_re[i][v] - im_im[i][v], im_re[i][v] + re_im[i][v]};
    });
  }
}

}  // namespace cplx::CPLX_UNIT
