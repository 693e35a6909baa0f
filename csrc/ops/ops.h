// The inner ops, which every public one comes down to, and typed handles to call them through the
// dispatcher. Their schemas are in library.cpp.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string_view>
#include <tuple>

namespace cplx {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Constants = at::ArrayRef<double>;
using OptionalName = std::optional<std::string_view>;

// (y, z) with z = op(x) op(w)^T + bias and y = activation(z), where op conjugates if asked. The
// operands are (M, K) and (N, K), or (G, M, K) and (G, N, K); bias and parameter are (N) or (G, N).
// With `rows_outer`, a (G, M, N) result lies in memory as (M, G, N). z is empty unless kept.
using ProductOp = std::tuple<Tensor, Tensor>(const Tensor& x, const Tensor& w,
                                             const OptionalTensor& bias,
                                             const OptionalTensor& parameter,
                                             std::string_view activation, Constants constants,
                                             std::string_view precision, bool conj_x, bool conj_w,
                                             bool rows_outer, bool keep_z);

// (dz, dbias, dparameter). The last two are empty unless asked for.
using ActivationBackwardOp = std::tuple<Tensor, Tensor, Tensor>(
    const Tensor& grad, const Tensor& saved, const OptionalTensor& parameter,
    std::string_view activation, Constants constants, bool rows_outer, bool for_bias,
    bool for_parameter);

// out[p, q, ...] = sum over r of op(a)[p, r, ...] op(b)[r, q, ...], or its real part.
using ModewiseOp = Tensor(const Tensor& a, const Tensor& b, std::string_view precision, bool conj_a,
                          bool conj_b, bool real_part);

// The public ops. `build` is ignored; see library.cpp.
using FusedOp = Tensor(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                       std::string_view activation, Constants constants,
                       const OptionalTensor& parameter, OptionalName precision,
                       std::string_view build);
using ModewiseLinearOp = Tensor(const Tensor& x, const Tensor& weight, OptionalName precision,
                                std::string_view build);

ProductOp product_kernel, product_autograd;
ActivationBackwardOp activation_backward_kernel;
ModewiseOp modewise_kernel, modewise_autograd;
FusedOp linear, matmul, grouped_linear;
ModewiseLinearOp modewise_linear;

template <typename Signature>
auto find_op(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

inline const auto& product_op() {
  static const auto op = find_op<ProductOp>("cplx_kernels::_product");
  return op;
}

inline const auto& activation_backward_op() {
  static const auto op = find_op<ActivationBackwardOp>("cplx_kernels::_activation_backward");
  return op;
}

inline const auto& modewise_op() {
  static const auto op = find_op<ModewiseOp>("cplx_kernels::_modewise");
  return op;
}

inline bool is_given(const OptionalTensor& tensor) { return tensor && tensor->defined(); }

inline OptionalTensor if_defined(const Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

}  // namespace cplx
