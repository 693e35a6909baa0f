// The products of spectra, with three real products for each complex one as in microkernel.h. These
// are shallow, so their operands are read where the DFTs left them, and the three are combined in
// registers.
#pragma once

#include "../simd/prefetch.h"
#include "cells.h"

namespace cplx::CPLX_UNIT {

constexpr int kItem = 3 * kWidth, kHeightStep = kTileRows / 3;

// While one frequency is multiplied, each real product fetches one of the next one's matrices.
struct NextMatrices {
  uintptr_t at[3];
  int64_t step[3];
};

template <int kRows, int kVectors, bool kForWeight>
void multiply_tile(const SpectralProduct& p, const Real* a, const Real* b, Real* c,
                   NextMatrices& next) {
  constexpr int kCount = kRows * kVectors;
  Vec sums[kCount], re_re[kCount];
  const auto add_product = [&](int plane) __attribute__((always_inline)) {
    const Real* w = b + plane * kWidth;
    uintptr_t ahead = next.at[plane];
    const int64_t step = next.step[plane];
    for (int block = 0; block < (kForWeight ? 1 : p.a.blocks); ++block) {
      const Real* x = a + block * p.a.block_stride + plane * kWidth;
      const auto add_step = [&]() __attribute__((always_inline)) {
        const Vec columns[2] = {load(w), load(w + (kVectors - 1) * kLanes)};
#pragma GCC unroll 12
        for (int row = 0; row < kRows; ++row) {
          const Vec value = splat(x[kForWeight ? row : row * kItem]);
#pragma GCC unroll 2
          for (int v = 0; v < kVectors; ++v) {
            sums[row * kVectors + v] = fma(value, columns[v], sums[row * kVectors + v]);
          }
        }
        x += kForWeight ? kItem : 1, w += kItem;
      };
      const int depth = kForWeight ? p.items : p.a.channels[block];
      const Real* const end = w + depth * kItem;
      if (depth % 2) add_step();
      while (w < end) prefetch(ahead), ahead += step, add_step(), add_step();
    }
    next.at[plane] = ahead;
  };
  const bool adds = p.adds;
  const auto put = [&](int i, int part, Vec sum) __attribute__((always_inline)) {
    Real* to = c + i / kVectors * kCell + part * kWidth + i % kVectors * kLanes;
    store(to, adds ? load(to) + sum : sum);
  };

#pragma GCC unroll 24
  for (int i = 0; i < kCount; ++i) sums[i] = Vec{};
  add_product(0);
#pragma GCC unroll 24
  for (int i = 0; i < kCount; ++i) re_re[i] = sums[i], sums[i] = Vec{};
  const Vec* const first = opaque(re_re);
  add_product(1);
#pragma GCC unroll 24
  for (int i = 0; i < kCount; ++i) put(i, 0, first[i] - sums[i]), sums[i] = -first[i] - sums[i];
  add_product(2);
#pragma GCC unroll 24
  for (int i = 0; i < kCount; ++i) put(i, 1, sums[i]);
}

template <bool kForWeight>
void multiply_with(const SpectralProduct& p) {
  static constexpr decltype(&multiply_tile<1, 1, kForWeight>) kBySize[3][2] = {
      {multiply_tile<kHeightStep, 1, kForWeight>, multiply_tile<kHeightStep, 2, kForWeight>},
      {multiply_tile<2 * kHeightStep, 1, kForWeight>,
       multiply_tile<2 * kHeightStep, 2, kForWeight>},
      {multiply_tile<3 * kHeightStep, 1, kForWeight>,
       multiply_tile<3 * kHeightStep, 2, kForWeight>}};
  const int row_blocks = kForWeight ? p.a.blocks : 1;
  const auto rows_of = [&](int block) { return kForWeight ? p.a.channels[block] : p.items; };
  int64_t depth = kForWeight ? p.items : 0, tiles = 0;
  for (int i = 0; !kForWeight && i < p.a.blocks; ++i) depth += p.a.channels[i];
  for (int i = 0; i < row_blocks; ++i) tiles += ceil_div(rows_of(i), kTileRows) * p.b.blocks;
  const Spectra* const all[3] = {&p.a, &p.b, &p.c};
  NextMatrices next;
  for (int i = 0; i < 3; ++i) {
    next.step[i] =
        at_most(kLineBytes, ceil_div(2 * sizeof(Real) * all[i]->frequency_stride, tiles * depth));
  }

  for (int f = 0; f < p.frequencies; ++f) {
    const auto matrix = [&](const Spectra& s) { return s.data + f * s.frequency_stride; };
    for (int i = 0; i < 3; ++i) {
      next.at[i] = reinterpret_cast<uintptr_t>(matrix(*all[i]) + all[i]->frequency_stride);
    }
    for (int col = 0; col < p.b.blocks; ++col) {
      const Real* b = matrix(p.b) + col * p.b.block_stride;
      for (int block = 0; block < row_blocks; ++block) {
        const Real* a = matrix(p.a) + block * p.a.block_stride;
        Real* c = matrix(p.c) + col * p.c.block_stride + block * kWidth * kCell;
        // The lowest tile is slow, so two of middle height replace a full one and it.
        for (int left = ceil_div(rows_of(block), kHeightStep), steps; left > 0; left -= steps) {
          steps = left == 4 ? 2 : at_most(3, left);
          kBySize[steps - 1][p.b.channels[col] > kLanes](p, a, b, c, next);
          a += steps * kHeightStep * (kForWeight ? 1 : kItem), c += steps * kHeightStep * kCell;
        }
      }
    }
  }
}

inline void multiply_spectra(const SpectralProduct& p) {
  p.for_weight ? multiply_with<true>(p) : multiply_with<false>(p);
}

}  // namespace cplx::CPLX_UNIT
