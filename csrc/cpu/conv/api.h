// Convolution. Three tensors take part, and each term of its sums joins one element of each:
//
//   narrow[n, co, o]    weight[co, ci, t]    wide[n, ci, o stride + t dilation - padding]
//
// Any two give the third. A convolution computes `narrow`, a transposed one `wide`, and the
// gradients of either are the other two results.
#pragma once

#include <compare>

#include "../api.h"

namespace cplx {

enum Role { kWide, kWeight, kNarrow };

constexpr int kSpatialAxes = 3;

struct SpatialAxis {
  int64_t wide = 1, taps = 1, narrow = 1;  // the size of each tensor
  int64_t stride = 1, padding = 0, dilation = 1;
  auto operator<=>(const SpatialAxis&) const = default;
};

template <typename Real>
struct Convolution {
  Role result;
  int64_t batch, groups;
  int64_t wide_channels, narrow_channels;  // in each group
  SpatialAxis axes[kSpatialAxes];          // innermost last
  // By role; that of the result is not used. An image is a matrix of channels x pixels for each
  // sample, dense along one of the two. The weight is contiguous, with a row for each narrow
  // channel.
  ViewOf<Real> operands[3];
  // Its features are the result's rows. The weight has no epilogue but y.
  EpilogueOf<Real> epilogue;
  bool real_part;  // the imaginary part is not needed
  Precision precision;
};

template <typename Real>
CPLX_EXPORT void run(const Convolution<Real>& convolution, Threads threads);

}  // namespace cplx
