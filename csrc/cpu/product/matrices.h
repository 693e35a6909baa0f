// Strided matrices as the Rows and the Columns of blocked.h.
#pragma once

#include "blocked.h"
#include "pack.h"

namespace cplx::CPLX_UNIT {

template <typename Step>
class MatrixRows {
 public:
  // x is rows x depth. The lowest tile is slow, so with `in_pairs` two of middle height replace a
  // full one and it. That suits a caller whose tasks start at multiples of two tiles.
  MatrixRows(const View& x, int rows, bool with_sum, Real* packed, bool in_pairs = false)
      : x_(x), rows_(rows), with_sum_(with_sum), in_pairs_(in_pairs), packed_(packed) {}

  int count() const { return rows_; }

  Lines lines(int row, int height, int64_t k, int depth) const {
    return depth ? Lines(offset(x_, 0, row, k), height, depth) : after_;
  }

  // What to fetch during the last strip.
  void then_read(const Lines& lines) { after_ = lines; }

  void load(int row, int height, int64_t k, int depth) {
    const int padded = round_up(height, kRowStep), planes = parts(x_) + with_sum_;
    const bool unusual =
        pack<InputLayout>(offset(x_, 0, row, k), height, padded, depth, with_sum_, packed_);
    height_ = height;
    for (int first = 0; first < height; first += tile_height(first)) {
      const Planes tile{packed_ + InputLayout::at(first, 0),
                        planes,
                        InputLayout::kPlane,
                        tile_height(first),
                        InputLayout::kPitch,
                        int(ceil_div(depth, kLanes))};
      ranges_[ceil_div(first, kTileRows)] = unusual ? Range::of(tile, Step::kDepth == 1) : Range{};
    }
    if constexpr (Step::kDepth > 1) {
      for (int plane = 0; plane < planes; ++plane) {
        Step::narrow_input(packed_ + plane * InputLayout::kPlane, padded, depth);
      }
    }
  }

  RowTile tile(int row) const {
    return {tile_height(row), packed_ + InputLayout::at(row, 0), ranges_[ceil_div(row, kTileRows)]};
  }

 private:
  int tile_height(int row) const {
    const int left = height_ - row;
    const bool shares =
        in_pairs_ && row % (2 * kTileRows) == 0 && left > kTileRows && left <= kTileRows + kRowStep;
    return shares ? 2 * kRowStep : at_most(kTileRows, left);
  }

  View x_;
  Lines after_;
  int rows_, height_ = 0;
  bool with_sum_, in_pairs_;
  Real* packed_;
  Range ranges_[kStripRows / kTileRows];
};

template <typename Step>
class MatrixColumns {
 public:
  struct Walk {
    const Real* at;
    CPLX_INLINE const Real* next() { return (at += kTileCols) - kTileCols; }
  };

  struct Panel {
    const Real* planes;
    const Range& range;
    bool three_products;
    Walk walk(Plane plane) const { return {planes + plane * WeightLayout::kPlane}; }
  };

  // w is columns x depth. If `guarded`, only balanced panels take three products.
  MatrixColumns(const View& w, int cols, bool with_sum, bool guarded, Real* packed)
      : w_(transposed(w)), cols_(cols), with_sum_(with_sum), guarded_(guarded), packed_(packed) {}

  int count() const { return cols_; }

  void load(int64_t k, int depth) {
    const int padded = round_up(depth, kLanes);
    const bool unusual =
        pack<WeightLayout>(offset(w_, 0, k, 0), depth, padded, cols_, with_sum_, packed_);
    for (int i = 0; i * kTileCols < cols_; ++i) {
      const Planes panel{packed_ + i * WeightLayout::kPanel,
                         parts(w_) + with_sum_,
                         WeightLayout::kPlane,
                         depth,
                         WeightLayout::kPitch,
                         cols_ - i * kTileCols > kLanes ? 2 : 1};
      ranges_[i] = unusual ? Range::of(panel, Step::kDepth == 1) : Range{};
      three_products_[i] =
          with_sum_ && (!guarded_ || is_balanced(panel.data, padded, panel.vectors));
      if constexpr (Step::kDepth > 1) {
        for (int plane = 0; plane < panel.count; ++plane) {
          Step::narrow_weight(panel.data + plane * WeightLayout::kPlane, padded);
        }
      }
    }
  }

  Lines upcoming() { return {}; }

  Panel panel(int i) const {
    return {packed_ + i * WeightLayout::kPanel, ranges_[i], three_products_[i]};
  }

 private:
  static constexpr int kPanels = kBlockCols / kTileCols;
  View w_;
  int cols_;
  bool with_sum_, guarded_;
  Real* packed_;
  Range ranges_[kPanels];
  bool three_products_[kPanels];
};

}  // namespace cplx::CPLX_UNIT
