// What a back end is handed: checked operands with no lazy bits, and outputs to fill, which are not
// empty. Optional tensors are undefined when they are absent.
#pragma once

#include "ops.h"
#include "options.h"

namespace cplx {

struct ProductCall {
  const Tensor &x, &w, &bias, &parameter;
  Tensor y, z;
  const ActivationInfo& activation;
  Constants constants;
  std::string_view precision;
  bool conj_x, conj_w;
};

struct BackwardCall {
  const Tensor &grad, &saved, &parameter;
  Tensor dz, dbias, dparameter;
  const ActivationInfo& activation;
  Constants constants;
};

struct ModewiseCall {
  const Tensor &a, &b;
  Tensor out;
  std::string_view precision;
  bool conj_a, conj_b;
};

// The SIMD kernels: simd_backend.cpp.
void run_simd(const ProductCall& call);
void run_simd(const BackwardCall& call);
void run_simd(const ModewiseCall& call);
// Of complex128, that library has the backward pass above, and this: call.y = activation(z).
void activate_doubles(const Tensor& z, const ProductCall& call);

// Torch's own products, for complex128 and for devices with no kernel: torch_backend.cpp. These may
// replace an output by another tensor of the same layout.
void run_torch(ProductCall& call);
void run_torch(BackwardCall& call);
void run_torch(ModewiseCall& call);

// The rest is written in Python, and reached through module.cpp.

// Whether CPU tensors go to Triton's interpreter.
bool triton_takes_cpu();
// These return false, having done nothing, where Triton cannot run.
bool run_triton(const ProductCall& call);
bool run_triton(const BackwardCall& call);
bool run_triton(const ModewiseCall& call);

// The activation in plain torch. `parameter` broadcasts against z.
Tensor activate(const Tensor& z, const ActivationInfo& activation, Constants constants,
                const Tensor& parameter);
// Its pullback in differentiable ops: dz, and the parameter's gradient before it is summed.
std::pair<Tensor, OptionalTensor> pull_back(const Tensor& grad, const Tensor& saved,
                                            const ActivationInfo& activation, Constants constants,
                                            const Tensor& parameter);

// A bias or a parameter, shaped to broadcast against a result.
inline Tensor as_row(const Tensor& vector) {
  return vector.defined() && vector.dim() == 2 ? vector.unsqueeze(1) : vector;
}

}  // namespace cplx
