// What is done to the weight once a call, before the tasks start.
#pragma once

#include <cmath>
#include <cstring>

#include "planning.h"

namespace cplx {

// As the packed product asks of its weight: in every channel, narrow or wide, the two parts are
// within a factor of 4 in norm. Three products are then as accurate as four.
template <typename Real>
bool is_balanced(const Convolution<Real>& c, int64_t taps) {
  const auto like = [](const double* squares) {
    return squares[0] <= 16 * squares[1] && squares[1] <= 16 * squares[0] &&
           std::isfinite(squares[0] + squares[1]);
  };
  const int64_t length = 2 * c.wide_channels * taps;
  const Real* row = c.operands[kWeight].data;
  std::vector<double> columns;
  double total = 0;
  for (int64_t group = 0; group < c.groups; ++group) {
    columns.assign(length, 0);
    for (int64_t channel = 0; channel < c.narrow_channels; ++channel, row += length) {
      double sums[8] = {};
      int64_t i = 0;
      const auto add = [&](int j) {
        const double square = double(row[i + j]) * row[i + j];
        sums[j] += square, columns[i + j] += square;
      };
      for (; i + 8 <= length; i += 8) {
        for (int j = 0; j < 8; ++j) add(j);
      }
      for (int j = 0; i + j < length; ++j) add(j);
      for (int j = 2; j < 8; ++j) sums[j % 2] += sums[j];
      if (!like(sums)) return false;
      total += sums[0];
    }
    for (int64_t first = 0; first < length; first += 2 * taps) {
      double sums[2] = {};
      for (int64_t i = 0; i < 2 * taps; ++i) sums[i % 2] += columns[first + i];
      if (!like(sums)) return false;
    }
  }
  return total > 1e-280;  // Squares that have underflowed prove nothing.
}

// The weight as each phase multiplies it. A transposed convolution's is rearranged into `copy`.
template <typename Real>
std::vector<Phase<Real>> phases_of(const Convolution<Real>& c, const Layout& layout,
                                   std::unique_ptr<Real[]>& copy) {
  const ViewOf<Real>& weight = c.operands[kWeight];
  const int64_t reals = parts(weight), row = c.wide_channels * layout.taps * reals;
  if (c.result == kWide) copy.reset(new Real[c.groups * c.narrow_channels * row]);
  Real* to = copy.get();
  std::vector<Phase<Real>> phases;
  for (const auto& [taps, places] : layout.phases) {
    ViewOf<Real> view{weight.data, 0, row, reals, weight.complex, weight.conjugate};
    if (copy) view.data = to, view.row_stride = c.narrow_channels * taps.size() * reals;
    phases.push_back({view, places.data(), int64_t(taps.size())});
    for (int64_t channel = 0; copy && channel < c.groups * c.wide_channels; ++channel) {
      const Real* from = weight.data + channel / c.wide_channels * c.narrow_channels * row +
                         channel % c.wide_channels * layout.taps * reals;
      for (int64_t narrow = 0; narrow < c.narrow_channels; ++narrow, from += row) {
        for (const int64_t tap : taps) {
          *to++ = from[tap * reals];
          if (weight.complex) *to++ = from[tap * reals + 1];
        }
      }
    }
  }
  return phases;
}

// Winograd's F(2x2, 3x3) multiplies 16 matrices, G g G^T of each 3x3 window g. They are the groups
// of the view. A transposed convolution is an ordinary one with each window turned round.
inline ViewOf<float> winograd_weights(const Convolution<float>& c, int64_t rows, int64_t depth,
                                      Threads threads, std::unique_ptr<float[]>& copy) {
  const bool transposed = c.result == kWide;
  // The odd line keeps the 16 matrices in different sets of the cache.
  const int64_t matrix = round_up(2 * c.groups * rows * depth, 16) | 16;
  copy.reset(new float[16 * matrix]);
  using Four = float __attribute__((vector_size(16)));  // two complex numbers
  const auto spread = [](Four a, Four b, Four c) {
    return std::array<Four, 4>{a, (a + c + b) * 0.5f, (a + c - b) * 0.5f, c};
  };
  threads = threads_for(16.0 * kWorkPerAccess * matrix, threads);
  for_each_task(c.groups * rows, threads, [&](int64_t row) {
    const float* first = c.operands[kWeight].data +
                         18 * (transposed ? row / rows * depth * rows + row % rows : row * depth);
    const int64_t step = transposed ? 18 * rows : 18;
    for (int64_t k = 0; k < depth; k += 2) {
      const int64_t at = at_most(depth - 2, k);
      const auto tap = [&](int t) {
        const float* p = first + at * step + 2 * (transposed ? 8 - t : t);
        return Four{p[0], p[1], p[step], p[step + 1]};
      };
      const auto top = spread(tap(0), tap(1), tap(2)), middle = spread(tap(3), tap(4), tap(5));
      const auto bottom = spread(tap(6), tap(7), tap(8));
      for (int j = 0; j < 4; ++j) {
        const auto column = spread(top[j], middle[j], bottom[j]);
        for (int i = 0; i < 4; ++i) {
          std::memcpy(&copy[(4 * i + j) * matrix + 2 * (row * depth + at)], &column[i],
                      sizeof(Four));
        }
      }
    }
  });
  return {copy.get(), matrix, 2 * depth, 2, true, c.operands[kWeight].conjugate};
}

}  // namespace cplx
