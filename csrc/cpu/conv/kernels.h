// The tasks that the drivers hand to the kernels. layout.h explains how pixels are packed.
#pragma once

#include "../runtime/machine.h"
#include "api.h"

namespace cplx {

// A run of pixels: `count` of them, from `pixel` of `sample` on, at place `at` of a packed channel.
// Zeros follow them, up to at + span.
struct Segment {
  int64_t at, count, span, sample, pixel;
};

struct Segments {
  const Segment *begin = nullptr, *end = nullptr;
};

// One block of an image, and room to pack `capacity` of its channels into three planes.
template <typename Real>
struct Patches {
  ViewOf<Real> image;
  int64_t step;  // between the pixels of a segment
  int64_t channel_size, capacity;
  Real* planes;
  bool with_sum;
  Segments segments, next_segments;  // of this block, and of the one that its task takes next

  // The channels that are packed, and whether any of their values is huge.
  int64_t first = 0, last = 0;
  bool huge = false;
};

// Kernels read and write up to this many reals past the lanes that they need.
constexpr int kSlack = 64;
// The most lanes in a block, and the most bytes in the sums of all its rows.
constexpr int kMostLanes = 1024, kSumBytes = 3 << 17;
// The widest tile of any instruction set.
constexpr int kTileLanes = 32;
// The longest blocks of depth. The thin kernel adds both of a part's products into one sum.
constexpr int kPatchDepth = 192, kThinDepth = 96;

// The taps that give the result's pixels of one phase, and where in a packed channel each starts.
template <typename Real>
struct Phase {
  ViewOf<Real> weight;  // a row for each channel of the result, along (source channel, tap)
  const int64_t* places;
  int64_t taps;
};

// Channels [first, last) of a block of an image, for all phases of its innermost axis.
template <typename Real>
struct ImageTask {
  int64_t first, last, lanes;
  int64_t source_channels, channels;  // in each group
  const Phase<Real>* phases;
  int64_t phase_count;
  // Lane i of phase p is element i phase_count + p of a row. Counts are in those elements.
  Segments targets;
  EpilogueOf<Real> epilogue;
  bool real_part;
  // The microkernel would be mostly idle, so weights are not packed and there are four products.
  bool thin;
  int64_t channels_at_once;  // in a block of depth
  Real* sums;                // [phase][channel][part][sums_pitch]
  int64_t sums_pitch;
};

// A block's terms of the weight's gradient, for narrow channels [first, last) and for those of
// their wide channels that are in [wide_first, wide_last).
template <typename Real>
struct WeightTask {
  int64_t first, last, wide_first, wide_last, lanes;
  int64_t wide_channels, narrow_channels;  // in each group
  const int64_t* places;
  int64_t taps;
  bool real_part, guarded;
  // For each narrow channel, `sums_pitch` apart, along (wide channel, tap): the real and the
  // imaginary parts of the total, then those of its rounding error.
  Real* sums;
  int64_t sums_pitch;
};

// The narrow operand of a weight task is packed this many channels at a time.
constexpr int kNarrowStrip = 24;

template <typename Real>
struct ConvKernels {
  int lanes;
  int64_t direct_bytes;  // of workspace
  void (*direct)(const ImageTask<Real>&, Patches<Real>& source, void* workspace);
  // Takes sums through the epilogue into a block of an image. Their view starts at its corner.
  void (*finish)(const EpilogueOf<Real>&, const Block&, const ViewOf<Real>& sums);
  void (*weight)(const WeightTask<Real>&, Patches<Real>& wide, Patches<Real>& narrow);
};

}  // namespace cplx
