// A linear recurrence: h[t] = a[t] h[t - 1] + x[t], for each group and channel.
#pragma once

#include "../api.h"

namespace cplx {

// All views are complex. Their rows are the steps and their columns the channels, so a negative row
// stride runs backwards, and a stride of 0 broadcasts. Only `a` may be conjugated.
template <typename Real>
struct Recurrence {
  int64_t groups, steps, channels;
  ViewOf<Real> a, x, h;
  ViewOf<Real> initial;  // optional; the one row before the first
  // Optional, for the gradient of `a`: products[t] = h[t - 1] conj(partner[t]). With `summed`,
  // `products` has one row, which gets the sum over all steps.
  ViewOf<Real> partner, products;
  bool summed = false;
};

template <typename Real>
CPLX_EXPORT void run(const Recurrence<Real>& recurrence, Threads threads);

}  // namespace cplx
