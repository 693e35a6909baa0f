#pragma once

#include "../runtime/machine.h"
#include "api.h"

namespace cplx {

// The most columns that a kernel takes through the steps together.
constexpr int kScanColumns = 256;

// Both take one group. Its columns are independent sequences, and vector lanes run over them.
template <typename Real>
struct RecurrenceKernels {
  void (*scan)(const Recurrence<Real>&);
  // Writes one row of each output: the last state to `h`, and the product of all a to `products`.
  // That product is not finite where it could not be found in this precision.
  void (*summarize)(const Recurrence<Real>&);
};

}  // namespace cplx
