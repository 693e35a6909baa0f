// The steps of a convolution by tiles, which tiling.h explains. Lanes run over channels.
//
// Channels are taken a block at a time, of `width` of them. A cell holds one value for each: the
// real parts, and then the imaginary parts. A strip is a rectangle of cells.
#pragma once

#include "../conv/progression.h"
#include "../runtime/machine.h"

namespace cplx {

// The sizes that have a DFT.
constexpr int kDftSizes[] = {1, 3, 4, 5, 6, 8, 10, 12, 16}, kLargestDft = 16;

// Cell (i, j) stands for the pixel whose index is the sum of those of row i and of column j.
struct Strip {
  float* cells;
  int64_t pitch;  // between rows
  int channels;
  Progression rows, cols;
};

// DFTs of outer.count x inner.count sequences of cells. Strides count floats.
struct Dfts {
  struct Loop {
    int64_t count, from, to;
  };
  const float* from;  // element `low` of the first sequence
  float* to;
  Loop outer, inner, along;
  int low, high;  // the other elements are zero
  int channels;
  bool backward;  // the exponent is positive
  bool with_sum;  // the sums of the parts follow each resulting cell, for three products
};

// A matrix for each frequency, as [frequency][block of channels][item]. An item is a cell, which
// in an operand is followed by the sums of its parts.
struct Spectra {
  float* data;
  int64_t frequency_stride, block_stride;
  const int* channels;  // of each block
  int blocks;
};

// c = a b, or c += a b, at each frequency. The items of b are the depth. For an image, a's items
// are the rows and its channels the depth. For a weight it is the other way round, and each block
// of a has `width` rows in c.
struct SpectralProduct {
  Spectra a, b, c;
  int frequencies, items;  // of a
  bool for_weight, adds;
};

// A block of the result's channels in a weight: a cell for each source channel and tap.
struct WeightBlock {
  const float* cells;
  int channels;
  int64_t source_channels, taps;
};

// For the guard in image_guard.h.
constexpr int kLevels = 2;
struct Shortfall {
  const float* inverse_scales;  // of each source channel
  const int64_t *taps, *ends;   // those of one phase, and where each part's taps end
  int64_t parts;
  float levels[kLevels];
};

template <typename Real>
struct TileKernels {
  int width, row_step, tile_rows;
  // The image's view starts at the sample and the channel. Pixels that do not exist become zeros.
  void (*gather)(const ViewOf<Real>& image, const Strip&, Real scale);
  void (*scatter)(const EpilogueOf<Real>&, int64_t sample, int64_t channel, const Strip&);
  void (*transform)(const Dfts&);
  void (*multiply)(const SpectralProduct&);

  // Adds the squares of a strip's cells to a cell.
  void (*add_squares)(const Strip&, Real* cell);
  // Raises each real of a cell to the largest magnitude that it has in the strip.
  void (*raise_to_peaks)(const Strip&, Real* cell);
  // The sums of the parts' magnitudes: as a cell, and as a pair for each source channel.
  void (*sum_magnitudes)(const WeightBlock&, Real* by_row, Real* by_column);
  // For each level, the largest squared shortfall of any row. `by_row` is as above.
  void (*find_shortfalls)(const WeightBlock&, const Real* by_row, const Shortfall&, Real* squares);
  // For each pixel, over its channels times their scales: at most the sum of the moduli, and the
  // sum of their squares.
  void (*measure_pixels)(const ViewOf<Real>& image, int64_t channels, int64_t pixels,
                         const Real* scales, Real* sums, Real* squares);
};

}  // namespace cplx
