// The derivatives of a smooth activation's pullback, as one pass over memory.
#pragma once

#include "../api.h"

namespace cplx {

// The pullback can be differentiated this many times.
constexpr int kMostDirections = 2;

// The pullback P(g, saved) is linear in g, and its derivative along directions h1 ... hk of `saved`
// is linear in each of those too. So for each element, the real number
//
//   Re(conj(u) D^k P(g, saved)[h1, ..., hk])
//
// is linear in each of its slots u, g, h1, ..., hk. This pass writes its gradient with respect to
// the slot `open`, which does not depend on that slot. Every derivative of P, forward or backward,
// is such a pass: with u open and no directions, it is P itself.
template <typename Real>
struct PullbackDerivative {
  int64_t count;  // Each view is one row of this many elements.
  ActivationOf<Real> activation;
  ViewOf<Real> saved;
  int directions, open;
  ViewOf<Real> slots[2 + kMostDirections];  // The open one is the output.
};

// Whether the pass takes this formula.
CPLX_EXPORT bool is_smooth(int formula);

template <typename Real>
CPLX_EXPORT void run(const PullbackDerivative<Real>& pass, Threads threads);

}  // namespace cplx
