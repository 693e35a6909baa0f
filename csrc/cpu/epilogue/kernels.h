#pragma once

#include "../runtime/machine.h"

namespace cplx {

template <typename Real>
struct EpilogueKernels {
  // Null past the last formula.
  const char* (*formula_name)(int formula);
};

}  // namespace cplx
