// One task of a matrix product: the blocked loops, from two matrices to the epilogue.
#include "kernels.h"

#include "../epilogue/epilogue.h"
#include "bfloat16.h"
#include "blocked.h"
#include "matrices.h"
#include "narrow.h"
#include "skinny.h"

namespace cplx::CPLX_UNIT {
namespace {

struct Workspace {
  alignas(64) Real w[WeightLayout::kReals];
  alignas(64) Real x[InputLayout::kReals];
  PartialSums<kBlockRows / kTileRows * kBlockCols / kTileCols> sums;
};
static_assert(sizeof(Workspace) <= kWorkspaceBytes);

struct ToEpilogue {
  const Epilogue& epilogue;
  const Block& block;

  Lines lines(int row, int col, int rows, int cols) const {
    return Lines(offset(epilogue.y, block.group, block.row + row, block.col + col), rows, cols);
  }
  void take(int row, int col, int rows, int cols, const ComplexTile& sums) const {
    finish(epilogue, {block.group, block.row + row, block.col + col, rows, cols}, sums[0], 2);
  }
};

template <typename Step>
void packed_product_with(const ProductOf<Real>& p, const Block& block, Workspace& space) {
  const Terms terms = terms_of(p.x.complex, p.w.complex, p.real_part);
  const bool with_sum = terms.all() && p.k >= kThreeProductsFrom && p.m >= kThreeProductsFrom;
  MatrixRows<Step> rows(offset(p.x, block.group, block.row, 0), block.rows, with_sum, space.x);
  MatrixColumns<Step> columns(offset(p.w, block.group, block.col, 0), block.cols, with_sum,
                              kDouble || p.precision == Precision::kHighest, space.w);
  // With AVX2 a deep strip of two tiles stays in L1 from being packed until it is used.
  const int strip_rows = sizeof(Vec) == 32 && p.k >= 128 ? 2 * kTileRows : kStripRows;
  multiply_block<Step>(rows, columns, Depth(p.k), terms, space.sums, ToEpilogue{p.epilogue, block},
                       strip_rows);
}

void packed_product(const ProductOf<Real>& p, const Block& block, void* workspace) {
  auto& space = *static_cast<Workspace*>(workspace);
#if defined(CPLX_BFLOAT16_DOT)
  if (p.precision == Precision::kMedium && has_bfloat16_dot()) {
    return packed_product_with<Bfloat16Step>(p, block, space);
  }
#endif
  packed_product_with<PlainStep>(p, block, space);
}

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(ProductKernels) = {CPLX_UNIT::kTileRows,      CPLX_UNIT::kTileCols,
                                CPLX_UNIT::kBlockRows,     CPLX_UNIT::kBlockCols,
                                CPLX_UNIT::kBlockDepth,    CPLX_UNIT::packed_product,
                                CPLX_UNIT::skinny_product, CPLX_UNIT::narrow_product};
}
