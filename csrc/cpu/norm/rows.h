// Norms with one pixel, such as layer norm. Each set is a short row, so a task takes many at once.
#pragma once

#include "api.h"

namespace cplx {

template <typename Real>
bool sets_are_rows(const Norm<Real>& norm) {
  return norm.groups && norm.pixels == 1;
}

template <typename Real>
void run_rows(const NormForward<Real>& forward, Threads threads);
template <typename Real>
void run_rows(const NormBackward<Real>& backward, Threads threads);

}  // namespace cplx
