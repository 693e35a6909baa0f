// Finds the element of largest modulus in each window of a dense complex64 tensor.
#pragma once

#include "../api.h"

namespace cplx {

struct PoolAxis {
  int64_t size = 1, windows = 1, taps = 1, stride = 1, padding = 0, dilation = 1;
};

// The most pixels that a channel may have.
constexpr int64_t kMostPooledPixels = 1 << 24;

// x is (samples, planes, axes..., inner), and `pixels` is the same with windows along the axes. So
// the channels are the planes, or else the innermost axis. As in torch, a pixel is an index into
// the flattened axes, the first of equal elements wins, and so does the last NaN.
struct LargestInWindows {
  int64_t planes, inner;  // the planes of all samples
  PoolAxis axes[3];
  const float* x;
  int64_t* pixels;
};

CPLX_EXPORT void run(const LargestInWindows& pool, Threads threads);

}  // namespace cplx
