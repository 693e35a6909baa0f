// Finds the results for which tiles would not keep the precision contract.
//
// A DFT spreads its rounding errors over the whole tile, so they follow the tile's pixels. But each
// result may only be off by 1e-5 of its own sum of |x||w|, which follows its window's. For any
// level h, by the Cauchy-Schwarz inequality,
//
//   sum |x||w|  >=  h sum |x|  -  sqrt(sum |x|^2) sqrt(sum max(0, h - |w|)^2).
//
// The last root is the shortfall of a row of the weight. It is small if the taps are of like size,
// and we take the largest of any row, so that the bound holds for all of a pixel's results. The
// pixels for which it is too low are summed directly afterwards. Each source channel's scale is
// moved from the weight to the pixels first, so channels that the weight ignores count for nothing.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "../conv/planning.h"
#include "tiling.h"

namespace cplx {

// The weight of an image's convolution as WeightBlocks, over the size of a tile.
class BlockedWeight {
 public:
  BlockedWeight(const Convolution<float>& c, const Tiling& t, Threads threads);

  // Of a group's target channels from `first` on.
  WeightBlock block(int64_t group, int64_t first) const;
  int64_t blocks() const { return blocks_; }

 private:
  const Tiling& t_;
  const int64_t blocks_, block_size_;
  const Aligned<float> cells_;
};

// For each group and then each phase, the pixels to sum directly. Nothing if the weight does not
// suit tiles, or if those pixels are too many.
std::optional<std::vector<std::vector<Pixel>>> doubtful_pixels(const Convolution<float>& c,
                                                               const Tiling& t,
                                                               const BlockedWeight& weight,
                                                               Threads threads);

}  // namespace cplx
