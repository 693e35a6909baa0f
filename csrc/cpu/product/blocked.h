// The one set of loops of a packed product, for one task. A task packs all that it reads, so
// threads share nothing and never wait for each other. Three parameters say what is multiplied:
//
//   Rows     The operand whose values the microkernel broadcasts. load(row, height, k, depth) packs
//            a strip, lines(...) of the same arguments are those that it will read, and tile(row)
//            gives a RowTile of the strip.
//   Columns  The operand that runs along the lanes. load(k, depth) packs a block of depth, and
//            panel(i) gives its i-th kTileCols columns: their Range, whether they allow
//            three_products, and a walk(plane) along the depth. Each call of upcoming() gives
//            more of the lines that it will read later.
//   Sink     take(row, col, rows, cols, sums) gets each finished tile, and lines(...) are those
//            that it will write.
//
// matrices.h has Rows and Columns that come from strided matrices.
#pragma once

#include "microkernel.h"
#include "range.h"

namespace cplx::CPLX_UNIT {

// Below this depth or height, the third plane and its check cost more than they save.
constexpr int kThreeProductsFrom = 16;

// The depth, in blocks of at most `block`. No block crosses a multiple of `period`.
struct Depth {
  int64_t length, block, period;

  explicit Depth(int64_t length)
      : length(length), block(even_piece(length, kBlockDepth, 16)), period(block) {}
  Depth(int64_t length, int64_t period, int64_t most)
      : length(length), block(even_piece(period, most, 1)), period(at_least(1, period)) {}
  int block_at(int64_t k) const { return at_most(at_most(block, length - k), period - k % period); }
};

struct RowTile {
  int height;
  const Real* planes;  // in InputLayout
  const Range& range;
};

// Sums over the blocks of depth so far, in the order that the tiles are visited. Those of a long
// product are carried from `low` to `high` every kCarryEvery blocks.
template <int kTiles>
struct PartialSums {
  ComplexTile low[kTiles], high[kTiles];
};
constexpr int kCarryEvery = 24;

inline Lines lines_of(ComplexTile& tile) {
  return Lines({reinterpret_cast<Real*>(&tile), 0, 0, 2}, 1, kTileRows * kTileCols);
}

template <typename Step, typename Rows, typename Columns, int kTiles, typename Sink>
void multiply_block(Rows& rows, Columns& columns, const Depth& whole, Terms terms,
                    PartialSums<kTiles>& partial, const Sink& sink, int strip_rows = kStripRows) {
  const int height = rows.count(), width = columns.count();

  for (int64_t k = 0, done = 1; done == 1 || k < whole.length; k += whole.block_at(k), ++done) {
    const int depth = whole.block_at(k), next_depth = whole.block_at(k + depth);
    const int steps = ceil_div(depth, Step::kDepth);
    const bool has_high = done > kCarryEvery;
    const bool carries = next_depth ? done % kCarryEvery == 0 : has_high;
    columns.load(k, depth);

    int index = 0;
    for (int strip = 0; strip < height; strip += strip_rows) {
      const int end = at_most(height, strip + strip_rows), next = end < height ? end : 0;
      rows.load(strip, end - strip, k, depth);
      // While a tile is multiplied, the microkernel fetches where it goes, then the next strip,
      // and then whatever the columns need next.
      Lines of_tile, of_strip = rows.lines(next, at_most(strip_rows, height - next),
                                           next ? k : k + depth, next ? depth : next_depth);
      const auto ahead = [&]() -> Lines& {
        if (!of_tile.done()) return of_tile;
        if (of_strip.done()) of_strip = columns.upcoming();
        return of_strip;
      };

      for (int row = strip, m; row < end; row += m) {
        const RowTile tile = rows.tile(row - strip);
        m = tile.height;
        for (int col = 0; col < width; col += kTileCols, ++index) {
          const auto panel = columns.panel(col / kTileCols);
          const int n = at_most(kTileCols, width - col);
          const int vectors = n > kLanes ? 2 : 1;
          ComplexTile &low = partial.low[index], &high = partial.high[index], total;
          ComplexTile& sums = next_depth ? low : total;
          of_tile = k || next_depth ? lines_of(low) : sink.lines(row, col, m, n);
          {
            const Scales scales(tile.range, panel.range);
            const bool in_three = panel.three_products && !tile.range.huge && !panel.range.huge;
            complex_product<Step>(tile.planes, panel, m, vectors, steps, terms, in_three, scales,
                                  ahead, k ? &low : nullptr, sums);
          }
          for (int i = 0; carries && i < m * vectors; ++i) {
            Complex &carried = high[i / vectors][i % vectors],
                    &sum = sums[i / vectors][i % vectors];
            if (!has_high) carried = Complex{};
            carry(carried, sum);
            if (!next_depth) sum = carried;
          }
          if (!next_depth) sink.take(row, col, m, n, total);
        }
      }
    }
  }
}

}  // namespace cplx::CPLX_UNIT
