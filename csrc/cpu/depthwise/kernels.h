// One box of a depthwise convolution, on the strips of tiled/kernels.h.
#pragma once

#include "../tiled/kernels.h"

namespace cplx {

// This many adjacent results share the loads of each tap.
constexpr int kAbreast = 4;

// Along one axis, result i and tap t meet at cell first + i stride + t dilation of the source.
struct Meeting {
  int64_t first, stride, dilation, taps;
};

template <typename Real>
struct DepthwiseKernels {
  // Taps that meet only cells that do not exist are skipped. So beside those that do, the source's
  // rows need zeros for no more than kAbreast - 1 strides. The target's hold whole kAbreasts.
  void (*convolve)(const Strip& source, const Real* window, const Meeting& down,
                   const Meeting& across, const Strip& target);
};

}  // namespace cplx
