#pragma once

#include "../runtime/machine.h"
#include "api.h"

namespace cplx {

// Products with at most this many rows are not worth packing for. Their tasks are this wide.
constexpr int kSkinnyRows = 4, kSkinnyCols = 1024;
// Nor are those of one vector of columns, up to at most this depth.
constexpr int kNarrowDepth = 96;

template <typename Real>
struct ProductKernels {
  int tile_rows, tile_cols, block_rows, block_cols, block_depth;
  using Kernel = void(const ProductOf<Real>&, const Block&, void* workspace);
  Kernel *packed, *skinny, *narrow;
};

}  // namespace cplx
