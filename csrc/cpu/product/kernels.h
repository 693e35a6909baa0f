#pragma once

#include "../runtime/machine.h"
#include "api.h"

namespace cplx {

// Products with at most this many rows are not worth packing for. Their tasks are this wide.
constexpr int kSkinnyRows = 4, kSkinnyCols = 1024;

template <typename Real>
struct ProductKernels {
  int tile_rows, tile_cols, block_rows, block_cols;
  using Kernel = void(const ProductOf<Real>&, const Block&, void* workspace);
  Kernel *packed, *skinny;
};

}  // namespace cplx
