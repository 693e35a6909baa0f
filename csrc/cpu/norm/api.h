// Batch, group, layer and RMS normalisation, as cplx_kernels/_ops/norm/definition.py defines them:
//
//   standard = (V + eps I)^(-1/2) (x - mean),   y = activation(weight standard + bias)
//
// The mean and the 2x2 covariance V are those of a set of elements. With no groups a set is one
// channel of all samples, and otherwise one group of channels of one sample.
#pragma once

#include "../api.h"

namespace cplx {

// What V holds: the covariance, its diagonal, or mean |x|^2 times the identity with no mean.
enum class NormKind { kWhiten, kSplit, kRms };

// All tensors are dense, and those of x's shape have its layout.
template <typename Real>
struct Norm {
  int64_t samples, channels, pixels, groups;
  bool channels_last;
  NormKind kind;
  double eps;
  const Real* x;
  double* moments;                // sets x 3 x 2: the mean, then V
  const Real *weight, *bias;      // optional; channels x 2 x 2 and channels x 2
  ActivationOf<Real> activation;  // a parameter has a column for each channel
  bool real_valued;               // whether y and its gradient are real
};

template <typename Real>
struct NormForward : Norm<Real> {
  bool measure;  // whether the moments are to be found, or are given
  Real* y;       // optional
};

template <typename Real>
struct NormBackward : Norm<Real> {
  bool saves_output;  // whether the activation's derivative reads y in the place of z
  const Real* grad;
  // With g the gradient of `standard`, dx needs each set's means of g and of g standard^T. They are
  // found unless they are given here, as sets x 3 x 2. Zeros stand for constant moments. With none
  // given, the moments must be x's own.
  const double* averages;
  Real* dx;  // optional
  Real *dweight, *dbias;
  ViewOf<Real> dparameter;  // optional
};

template <typename Real>
CPLX_EXPORT void run(const NormForward<Real>& forward, Threads threads);
template <typename Real>
CPLX_EXPORT void run(const NormBackward<Real>& backward, Threads threads);

}  // namespace cplx
