#pragma once

#include "../runtime/machine.h"
#include "api.h"

namespace cplx {

template <typename Real>
struct DerivativeKernels {
  void (*differentiate)(const PullbackDerivative<Real>&, int64_t first, int count);
  bool (*is_smooth)(int formula);
};

}  // namespace cplx
