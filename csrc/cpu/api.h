// The interface of the CPU kernel library. It knows nothing of torch: operands are strided views
// of floats, and threads are lent by the caller.
#pragma once

#include <cstdint>

#define CPLX_EXPORT __attribute__((visibility("default")))

namespace cplx {

enum class Activation {
  kIdentity,
  kTanh,
  kRelu,
  kAbs2,
  kAbs,
  kReal,
  kLeakyRelu,
  kGelu,
  kSplitTanh,
  kSplitSigmoid,
  kSoftshrink,
  kModRelu,
  kZRelu,
  kCardioid,
  kGabor,
  kGaussian,
  kLorentzian,
  kOddRational,
};

enum class Precision { kHighest, kHigh, kMedium };

// A stack of matrices. Strides count reals, so a dense complex row has a column stride of 2.
// Optional operands have no data when they are absent.
template <typename Real>
struct ViewOf {
  Real* data = nullptr;
  int64_t group_stride = 0, row_stride = 0, col_stride = 0;
  bool complex = true;
  bool conjugate = false;
};
using View = ViewOf<float>;

// z = x w^T + bias and y = activation(z), in every group.
struct Product {
  int64_t groups, m, n, k;
  View x, w;             // m x k and n x k
  View bias, parameter;  // optional; m x n with a row stride of 0
  View y, z;             // m x n; z is optional
  Activation activation = Activation::kIdentity;
  float constants[2] = {};
  Precision precision = Precision::kHighest;
};

// y = activation(z), after a complex128 product, which is the caller's. y may be z itself.
struct ActivationForward {
  int64_t groups, m, n;
  ViewOf<double> z, parameter, y;
  Activation activation;
  double constants[2];
};

// dz = the activation's pullback of grad, and the column sums that bias and parameter need.
template <typename Real>
struct ActivationBackward {
  int64_t groups, m, n;
  ViewOf<Real> grad, saved, parameter, dz;
  Real* dbias;       // optional; groups x n, complex
  Real* dparameter;  // optional; groups x n, real
  Activation activation;
  Real constants[2];
};

constexpr int kModeAxes = 4;

// A matrix whose every element is an array of modes.
struct ModeView {
  View matrix;
  int64_t mode_strides[kModeAxes];
};

// out[p, q, mode] = sum over r of a[p, r, mode] b[r, q, mode]. The output's modes are dense.
struct Modewise {
  int64_t p, q, r;
  int64_t mode_sizes[kModeAxes];  // innermost last, padded in front with ones
  ModeView a, b;
  View out;
};

// `run` calls work(0, 1, context) ... work(count - 1, count, context), each on a thread of its
// own where it can, and returns when all have.
struct Threads {
  int count;
  void (*run)(int count, void (*work)(int64_t, int64_t, void*), void* context);
};

CPLX_EXPORT void run(const Product& product, Threads threads);
CPLX_EXPORT void run(const ActivationForward& forward, Threads threads);
CPLX_EXPORT void run(const ActivationBackward<float>& backward, Threads threads);
CPLX_EXPORT void run(const ActivationBackward<double>& backward, Threads threads);
CPLX_EXPORT void run(const Modewise& modewise, Threads threads);

// The instruction set in use: "avx512", "avx2" or "generic". It starts as the best there is.
CPLX_EXPORT const char* instruction_set();
// Returns false, and changes nothing, if this processor or build has no set of that name.
CPLX_EXPORT bool use_instruction_set(const char* name);

// Asks for huge pages under a large buffer that is about to be written for the first time.
CPLX_EXPORT void advise_huge_pages(void* data, int64_t bytes);

}  // namespace cplx
