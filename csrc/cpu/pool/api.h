// Max pooling of a dense complex64 tensor by modulus, and its gradient.
#pragma once

#include "../api.h"

namespace cplx {

struct PoolAxis {
  int64_t size = 1, windows = 1, taps = 1, stride = 1, padding = 0, dilation = 1;
};

// The most pixels that a channel may have.
constexpr int64_t kMostPooledPixels = 1 << 24;

// x is (samples, planes, axes..., inner), and y and `pixels` are the same with windows along the
// axes. So the channels are the planes, or else the innermost axis. As in torch, a pixel is an
// index into the flattened axes, the first of equal elements wins, and so does the last NaN.
struct MaxPool {
  int64_t planes, inner;  // the planes of all samples
  PoolAxis axes[3];
  const float* x;
  float* y;
  int64_t* pixels;
};

// dx, (planes, size, inner), is zero but for the sums of `grad`, (planes, windows, inner), at
// `pixels`. A pixel outside the plane is passed over.
struct MaxPoolBackward {
  int64_t planes, size, windows, inner;
  const float* grad;
  const int64_t* pixels;
  float* dx;
};

CPLX_EXPORT void run(const MaxPool& pool, Threads threads);
CPLX_EXPORT void run(const MaxPoolBackward& backward, Threads threads);

}  // namespace cplx
