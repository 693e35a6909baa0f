#pragma once

#include "../runtime/machine.h"
#include "api.h"

namespace cplx {

// The windows along the last axis that cover one of its taps, at position `first + window *
// stride`.
struct Tap {
  int64_t first, begin, end;
};

// One row of windows along the last axis.
struct WindowRow {
  const float* plane;
  const int64_t* starts;  // the first pixel of each row of the plane that the windows cover
  int64_t rows;
  const Tap* taps;
  int64_t* scratch;  // for a row of the plane
  float* y;
  int64_t* pixels;
};

template <typename Real>
struct PoolKernels {
  void (*pool_row)(const PoolAxis& axis, int64_t inner, const WindowRow& row);
};

}  // namespace cplx
