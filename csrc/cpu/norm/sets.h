// What is worked out once for a set or a channel, in double precision, between the passes.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels.h"

namespace cplx {

// Sums are taken about the set's first element, so that a large mean cancels nothing.
template <typename Real>
const Real* pivot_at(const Norm<Real>& norm, int64_t element) {
  static constexpr Real kOrigin[2] = {};
  return norm.kind == NormKind::kRms ? kOrigin : norm.x + 2 * element;
}

// Nearly collinear parts have a determinant that is the small difference of two large products.
// This says whether sums of these sizes leave it too few digits.
inline bool cancels(double sum_rr, double sum_ii, const double* moments, double eps) {
  const double rr = moments[2], ri = moments[3], ii = moments[5];
  return sum_rr * sum_ii > 0x1p26 * (rr * ii - ri * ri + eps * (rr + ii + eps));
}

// The covariance of a set's re and t = im - slope re, about the mean in its moments. With the slope
// that those give, t is the thin direction itself, and nothing cancels.
struct Sheared {
  double slope, rr = 0, rt = 0, tt = 0;

  template <typename Real>
  Sheared(const Norm<Real>& norm, int64_t set) {
    const double* moments = norm.moments + 6 * set;
    slope = moments[2] > 0 ? moments[3] / moments[2] : 0;
    const int64_t samples = norm.groups ? 1 : norm.samples;
    const int64_t size = norm.groups ? norm.channels / norm.groups : 1;
    const int64_t sample = set * size / norm.channels, channel = set * size % norm.channels;
    const int64_t inner = norm.channels_last ? 1 : norm.pixels, rows = norm.pixels / inner;
    for (int64_t row = sample * rows; row < (sample + samples) * rows; ++row) {
      const Real* x = norm.x + 2 * (row * norm.channels + channel) * inner;
      for (int64_t i = 0; i < size * inner; ++i) {
        const double re = x[2 * i] - moments[0], t = x[2 * i + 1] - moments[1] - slope * re;
        rr += re * re, rt += re * t, tt += t * t;
      }
    }
    for (double* sum : {&rr, &rt, &tt}) *sum /= samples * size * norm.pixels;
  }
};

template <typename Real>
void write_moments(const Norm<Real>& norm, int64_t set, const Real* pivot, const double* sums,
                   int64_t count) {
  double* moments = norm.moments + 6 * set;
  const double share = 1.0 / count;
  const bool centred = norm.kind != NormKind::kRms, full = norm.kind == NormKind::kWhiten;
  const double re = centred ? sums[0] * share : 0, im = centred ? sums[1] * share : 0;
  const double rr = std::max(sums[2] * share - re * re, 0.0);
  const double ii = std::max(sums[4] * share - im * im, 0.0);
  moments[0] = pivot[0] + re, moments[1] = pivot[1] + im;
  moments[2] = centred ? rr : rr + ii, moments[5] = centred ? ii : rr + ii;
  moments[3] = moments[4] = full ? sums[3] * share - re * im : 0;
  // The pivot may lie far out, as the peak of k-space does.
  if (full && cancels(sums[2] * share, sums[4] * share, moments, norm.eps)) {
    const Sheared s(norm, set);
    moments[2] = s.rr, moments[3] = moments[4] = s.slope * s.rr + s.rt;
    moments[5] = s.slope * (moments[3] + s.rt) + s.tt;
  }
}

template <typename Real>
struct Set {
  Real entries[kSetEntries];
  double exact[kExactEntries];
  bool needs_exact;

  // Fills in what `standard` needs. The root is that of definition.py's _standardize. Moments that
  // are the set's `own` can have their determinant measured.
  void prepare(const Norm<Real>& norm, int64_t set, bool own) {
    const double *moments = norm.moments + 6 * set, eps = norm.eps;
    const double rr = moments[2], ri = moments[3], ii = moments[5];
    double determinant = rr * ii - ri * ri, floor = 0x1p-50;
    if (own && cancels(rr, ii, moments, eps)) {
      const Sheared s(norm, set);
      determinant = s.rr * s.tt - s.rt * s.rt, floor = 0x1p-64;
    }
    const double singular = std::max(determinant, floor * rr * ii);
    const double root = std::sqrt(singular + eps * (rr + ii + eps));
    const double scale = 1 / (root * std::sqrt(rr + ii + 2 * (eps + root)));
    const double e =
        eps + root + (singular > determinant ? (singular - determinant) / (rr + ii) : 0);
    const double p = (ii + e) * scale, q = -ri * scale, r = (rr + e) * scale;
    const double values[] = {moments[0], moments[1], p, q, r};
    for (int k = 0; k < kExactEntries; ++k) entries[k] = exact[k] = values[k];
    const double re = entries[kCentre] - moments[0], im = entries[kCentre + 1] - moments[1];
    entries[kShift] = p * re + q * im, entries[kShift + 1] = q * re + r * im;
    // `standard` is of size 1. If the terms that add up to it are far larger, floats will not do.
    needs_exact = q * q * (rr + ii) > 32;
  }

  // Fills in what dx needs. With M the mean of g standard^T, differentiating the inverse root gives
  // K = (M + M^T) / 2 + a (W J - J W) / trace W, where J = (0, 1; -1, 0) and a J is the rest of M.
  void prepare_gradient(NormKind kind, const double* averages) {
    const double* m = averages + 2;
    const double p = exact[kW], q = exact[kW + 1], r = exact[kW + 2];
    const bool centred = kind != NormKind::kRms, full = kind == NormKind::kWhiten;
    const double a = full ? (m[1] - m[2]) / (2 * (p + r)) : 0;
    entries[kDrift] = centred ? averages[0] : 0, entries[kDrift + 1] = centred ? averages[1] : 0;
    entries[kK] = centred ? m[0] - 2 * q * a : m[0] + m[3];
    entries[kK + 1] = full ? (m[1] + m[2]) / 2 + (p - r) * a : 0;
    entries[kK + 2] = centred ? m[3] + 2 * q * a : m[0] + m[3];
  }
};

// Stores a channel's sum k, which is the gradient of its entry k.
template <typename Real>
void write_gradient(const NormBackward<Real>& b, int64_t channel, int k, double sum) {
  if (k < kWeight) {
    b.dbias[2 * channel + k] = sum;
  } else if (k < kCoefficients) {
    b.dweight[4 * channel + k - kWeight] = sum;
  } else if (b.dparameter.data && k - kCoefficients < parts(b.dparameter)) {
    b.dparameter.data[channel * b.dparameter.col_stride + k - kCoefficients] = sum;
  }
}

// The table of all channels, with defaults in the place of absent operands.
template <typename Real>
struct Channels {
  // An odd number of cache lines, so that a column's entries do not compete for one set of L1.
  const int64_t pitch;
  std::vector<Real> storage;
  Real* const table;

  explicit Channels(const Norm<Real>& norm)
      : pitch(round_up(norm.channels, 32) + 16),
        storage(kChannelEntries * pitch + 16),
        table(aligned(storage.data())) {
    const ViewOf<Real>& parameter = norm.activation.parameter;
    const auto fill = [&](int k, const Real* from, int64_t step, Real otherwise) {
      Real* to = table + k * pitch;
      if (!from) return void(std::fill_n(to, norm.channels, otherwise));
      for (int64_t c = 0; c < norm.channels; ++c) to[c] = from[c * step];
    };
    for (int i = 0; i < 4; ++i) {
      fill(kWeight + i, norm.weight ? norm.weight + i : nullptr, 4, i == 0 || i == 3);
    }
    for (int i = 0; i < 2; ++i) {
      fill(kBias + i, norm.bias ? norm.bias + i : nullptr, 2, 0);
      const bool learnt = parameter.data && i < parts(parameter);
      fill(kCoefficients + i, learnt ? parameter.data + i : nullptr, parameter.col_stride,
           norm.activation.constants[i]);
    }
  }

  Real operator()(int k, int64_t channel) const { return table[k * pitch + channel]; }

  // The first cache line's start, at most 16 reals on.
  static Real* aligned(Real* p) { return p + -reinterpret_cast<uintptr_t>(p) % 64 / sizeof(Real); }
};

}  // namespace cplx
