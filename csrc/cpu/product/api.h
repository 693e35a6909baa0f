// The matrix product.
#pragma once

#include "../api.h"

namespace cplx {

// The epilogue of x w^T, in every group.
template <typename Real>
struct ProductOf {
  int64_t groups, m, n, k;
  ViewOf<Real> x, w;  // m x k and n x k
  EpilogueOf<Real> epilogue;
  bool real_part = false;  // the imaginary part is not needed
  Precision precision = Precision::kHighest;
};

template <typename Real>
CPLX_EXPORT void run(const ProductOf<Real>& product, Threads threads);

}  // namespace cplx
