// The loops of the packed product, for one task. A task packs all that it reads, so threads share
// nothing and never wait for each other.
#pragma once

#include "bfloat16.h"
#include "epilogue.h"
#include "microkernel.h"

namespace cplx {
namespace {

constexpr int kPanels = kBlockCols / kTileCols;

struct BlockedWorkspace {
  alignas(64) float w[WeightLayout::kFloats];
  alignas(64) float x[InputLayout::kFloats];
  // Sums over the blocks of depth so far, in the order that the tiles are visited.
  ComplexTile partial[kBlockRows / kTileRows * kPanels];
};
static_assert(sizeof(BlockedWorkspace) <= 4 * kWorkspaceFloats);

// Below this depth or height, the third plane and its check cost more than they save.
constexpr int kThreeProductsFrom = 16;

inline Lines lines_of(ComplexTile& tile) {
  return Lines({reinterpret_cast<float*>(&tile), 0, 0, 2}, 1, kTileRows * kTileCols);
}

template <typename Step>
void blocked_product_with(const Product& p, const Block& block, BlockedWorkspace& space) {
  const bool with_im = p.activation != Activation::kReal;
  const Terms terms{p.x.complex && p.w.complex, with_im && p.w.complex, with_im && p.x.complex};
  const bool with_sum = terms.all() && p.k >= kThreeProductsFrom && p.m >= kThreeProductsFrom;

  const View x = offset(p.x, block.group, block.row, 0);
  const View w = transposed(offset(p.w, block.group, block.col, 0));
  const int rows = block.rows, cols = block.cols, panels = ceil_div(cols, kTileCols);
  const auto vectors_in = [&](int panel) { return cols - panel * kTileCols > kLanes ? 2 : 1; };
  const int64_t block_depth = even_piece(p.k, kBlockDepth, 16);

  for (int64_t k = 0; k == 0 || k < p.k; k += block_depth) {
    const int depth = at_most(block_depth, p.k - k), padded_depth = round_up(depth, kLanes);
    const int next_depth = at_most(block_depth, p.k - k - depth);
    const int steps = round_up(ceil_div(depth, Step::kDepth), 2);

    const bool huge_w =
        pack<WeightLayout>(offset(w, 0, k, 0), depth, padded_depth, cols, with_sum, space.w);
    bool takes_three[kPanels];
    for (int panel = 0; panel < panels; ++panel) {
      float* planes = space.w + panel * WeightLayout::kPanel;
      takes_three[panel] = with_sum && !huge_w &&
                           (p.precision != Precision::kHighest ||
                            is_balanced(planes, padded_depth, vectors_in(panel)));
      if constexpr (Step::kDepth > 1) {
        for (int plane = 0; plane < element_floats(w) + with_sum; ++plane) {
          Step::narrow_weight(planes + plane * WeightLayout::kPlane, padded_depth);
        }
      }
    }

    ComplexTile* partial = space.partial;
    for (int strip = 0; strip < rows; strip += kStripRows) {
      const int height = at_most(kStripRows, rows - strip);
      const int padded_height = round_up(height, kRowStep);
      const bool huge_x = pack<InputLayout>(offset(x, 0, strip, k), height, padded_height, depth,
                                            with_sum, space.x);
      if constexpr (Step::kDepth > 1) {
        for (int plane = 0; plane < element_floats(x) + with_sum; ++plane) {
          Step::narrow_input(space.x + plane * InputLayout::kPlane, padded_height, depth);
        }
      }

      // While this strip is multiplied, the next one is fetched.
      const int next = strip + kStripRows < rows ? strip + kStripRows : 0;
      Ahead ahead{{},
                  Lines(offset(x, 0, next, next ? k : k + depth), at_most(kStripRows, rows - next),
                        next ? depth : next_depth)};

      for (int row = 0; row < height; row += kTileRows) {
        for (int panel = 0; panel < panels; ++panel, ++partial) {
          const int col = panel * kTileCols;
          const Block tile{block.group, block.row + strip + row, block.col + col,
                           at_most(kTileRows, height - row), at_most(kTileCols, cols - col)};
          ahead.tile = k || next_depth ? lines_of(*partial)
                                       : Lines(offset(p.y, tile.group, tile.row, tile.col),
                                               tile.rows, tile.cols);
          ComplexTile total;
          complex_product<Step>(space.x + InputLayout::at(row, 0),
                                space.w + panel * WeightLayout::kPanel, tile.rows,
                                vectors_in(panel), steps, terms, takes_three[panel] && !huge_x,
                                ahead, k ? partial : nullptr, next_depth ? *partial : total);
          if (!next_depth) finish(p, tile, total[0], 2);
        }
      }
    }
  }
}

inline void blocked_product(const Product& p, const Block& block, float* workspace) {
  auto& space = *reinterpret_cast<BlockedWorkspace*>(workspace);
#if defined(__AVX512BF16__)
  if (p.precision == Precision::kMedium && has_bfloat16_dot()) {
    return blocked_product_with<Bfloat16Step>(p, block, space);
  }
#endif
  blocked_product_with<FloatStep>(p, block, space);
}

}  // namespace
}  // namespace cplx
