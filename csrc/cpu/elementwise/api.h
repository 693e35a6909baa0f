// Passes that apply an activation, or its derivative, outside a product. Features run along n.
// The output is dense along n or along m, and the other operands may have any strides.
#pragma once

#include "../api.h"

namespace cplx {

// The epilogue, with x for the sums.
template <typename Real>
struct ActivationForward {
  int64_t groups, m, n;
  ViewOf<Real> x;
  EpilogueOf<Real> epilogue;
};

// dz = the activation's pullback of grad, and its sums over m that bias and parameter need. If only
// the sums are wanted, dz has strides but no data.
template <typename Real>
struct ActivationBackward {
  int64_t groups, m, n;
  ViewOf<Real> grad, saved, dz;
  ActivationOf<Real> activation;
  ViewOf<Real> dbias, dparameter;  // optional; one row a group
};

template <typename Real>
CPLX_EXPORT void run(const ActivationForward<Real>& forward, Threads threads);
template <typename Real>
CPLX_EXPORT void run(const ActivationBackward<Real>& backward, Threads threads);

}  // namespace cplx
