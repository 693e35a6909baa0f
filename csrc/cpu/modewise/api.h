// The per-mode product.
#pragma once

#include "../api.h"

namespace cplx {

constexpr int kModeAxes = 4;

// A matrix whose every element is an array of modes.
template <typename Real>
struct ModeView {
  ViewOf<Real> matrix;
  int64_t mode_strides[kModeAxes];
};

// out[p, q, mode] = sum over r of a[p, r, mode] b[r, q, mode]. The output is contiguous.
template <typename Real>
struct Modewise {
  int64_t p, q, r;
  int64_t mode_sizes[kModeAxes];  // innermost last, padded in front with ones
  ModeView<Real> a, b;
  ViewOf<Real> out;
};

template <typename Real>
CPLX_EXPORT void run(const Modewise<Real>& modewise, Threads threads);

}  // namespace cplx
