// Lanes run along a block's rows. The driver transposes a pass whose output is dense the other way,
// and the features of such a pass are its rows.
#pragma once

#include "../runtime/machine.h"
#include "api.h"

namespace cplx {

// The widest block, if features are columns.
constexpr int kPassCols = 1024;

// A feature has this many sums: the two parts of the bias's gradient, then of the parameter's.
constexpr int kSums = 4;

template <typename Real>
struct ElementwiseKernels {
  void (*forward)(const ActivationForward<Real>&, const Block&);
  // These write sum s of the block's feature f to sums[s * pitch + f], unless `sums` is null.
  using Backward = void(const ActivationBackward<Real>&, const Block&, Real* sums, int64_t pitch);
  Backward *backward_by_column, *backward_by_row;
};

}  // namespace cplx
