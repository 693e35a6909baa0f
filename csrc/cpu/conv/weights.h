// What is done to the weight once a call, before the tasks start.
#pragma once

#include <cmath>

#include "planning.h"

namespace cplx {

template <typename Real>
Threads weight_threads(const Convolution<Real>& c, int64_t taps, Threads threads) {
  return threads_for(double(kWorkPerAccess) * c.groups * c.narrow_channels * c.wide_channels * taps,
                     threads);
}

// As the packed product asks of its weight: in every channel, narrow or wide, the two parts are
// within a factor of 4 in norm. Three products are then as accurate as four.
template <typename Real>
bool is_balanced(const Convolution<Real>& c, int64_t taps, Threads threads) {
  const auto like = [](const double* squares) {
    return squares[0] <= 16 * squares[1] && squares[1] <= 16 * squares[0] &&
           std::isfinite(squares[0] + squares[1]);
  };
  // A task judges some rows, and leaves their sums of squares for each wide channel.
  const Grid grid{c.groups, Axis(c.narrow_channels, 1, 16), Axis(1, 1, 1)};
  const int64_t reals = 2 * c.wide_channels;
  std::vector<double> columns(grid.count() * reals);
  std::atomic<bool> failed = false;
  for_each_task(grid.count(), weight_threads(c, taps, threads), [&](int64_t task) {
    const Block block = grid[task];
    const Real* p =
        c.operands[kWeight].data + (block.group * c.narrow_channels + block.row) * reals * taps;
    for (int64_t row = 0; row < block.rows; ++row) {
      double sums[2] = {};
      for (double *column = &columns[task * reals], *end = column + reals; column < end;
           column += 2) {
        double re = 0, im = 0;
        for (int64_t tap = 0; tap < taps; ++tap, p += 2)
          re += double(p[0]) * p[0], im += double(p[1]) * p[1];
        column[0] += re, column[1] += im, sums[0] += re, sums[1] += im;
      }
      if (!like(sums)) failed = true;
    }
  });
  double total = 0;
  for (int64_t group = 0; group < c.groups && !failed; ++group) {
    double* first = &columns[group * grid.rows.pieces * reals];
    for (int64_t piece = 1; piece < grid.rows.pieces; ++piece) {
      for (int64_t i = 0; i < reals; ++i) first[i] += first[piece * reals + i];
    }
    for (int64_t i = 0; i < reals; i += 2) {
      if (!like(first + i)) return false;
      total += first[i];
    }
  }
  return !failed && total > 1e-280;  // Squares that have underflowed prove nothing.
}

// The weight as each phase multiplies it. A transposed convolution's is rearranged into `copy`.
template <typename Real>
std::vector<Phase<Real>> phases_of(const Convolution<Real>& c, const Layout& layout,
                                   std::unique_ptr<Real[]>& copy, Threads threads) {
  const ViewOf<Real>& weight = c.operands[kWeight];
  const int64_t reals = parts(weight), row = c.wide_channels * layout.taps * reals;
  if (c.result == kWide) copy.reset(new Real[c.groups * c.narrow_channels * row]);
  Real* to = copy.get();
  std::vector<Phase<Real>> phases;
  for (const auto& [taps, places] : layout.phases) {
    ViewOf<Real> view{weight.data, 0, row, reals, weight.complex, weight.conjugate};
    if (copy) view.data = to, view.row_stride = c.narrow_channels * taps.size() * reals;
    phases.push_back({view, places.data(), int64_t(taps.size())});
    if (copy) to += c.groups * c.wide_channels * view.row_stride;
  }
  const Grid grid{copy ? c.groups : 0, Axis(c.wide_channels, 1, 8), Axis(1, 1, 1)};
  for_each_task(grid.count(), weight_threads(c, layout.taps, threads), [&](int64_t task) {
    const Block block = grid[task];
    for (size_t phase = 0; phase < phases.size(); ++phase) {
      for (int64_t channel = block.row; channel < block.row + block.rows; ++channel) {
        Real* to = offset(phases[phase].weight, 0, block.group * c.wide_channels + channel, 0).data;
        const Real* from =
            weight.data + block.group * c.narrow_channels * row + channel * layout.taps * reals;
        for (int64_t narrow = 0; narrow < c.narrow_channels; ++narrow, from += row) {
          for (const int64_t tap : layout.phases[phase].taps) {
            *to++ = from[tap * reals];
            if (weight.complex) *to++ = from[tap * reals + 1];
          }
        }
      }
    }
  });
  return phases;
}

}  // namespace cplx
