// Argument checks. cplx_kernels/_checks.py says the same on the reference path.
#pragma once

#include "ops.h"
#include "options.h"

namespace cplx {

struct Named {
  const char* name;
  const Tensor& tensor;
};

inline std::string torch_name(at::ScalarType type) {
  return c10::str("torch.", c10::getDtypeNames(type).first);
}

// Checks that `other` is a dense tensor with the device and the width of dtype that `first` has.
inline void check_alike(Named first, Named other) {
  const Tensor& tensor = other.tensor;
  TORCH_CHECK_TYPE(tensor.defined(), other.name, " must be a tensor, but got NoneType");
  TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested(), other.name,
              " is sparse or nested, but must be a dense tensor");
  const at::ScalarType part = c10::toRealValueType(tensor.scalar_type());
  TORCH_CHECK(part == at::kFloat || part == at::kDouble, other.name, " is ",
              torch_name(tensor.scalar_type()),
              ", but must be complex64, complex128, float32 or float64");
  TORCH_CHECK(part == c10::toRealValueType(first.tensor.scalar_type()), first.name, " is ",
              torch_name(first.tensor.scalar_type()), " and ", other.name, " is ",
              torch_name(tensor.scalar_type()),
              ", but their dtypes must have the same width: complex64 with float32, or complex128 "
              "with float64");
  TORCH_CHECK(tensor.device() == first.tensor.device(), first.name, " is on ",
              first.tensor.device(), " and ", other.name, " is on ", tensor.device(),
              ", but they must be on the same device");
}

// Checks the types and devices of two operands and a bias, and returns the complex type.
inline at::ScalarType common_dtype(Named first, Named second, const OptionalTensor& bias = {}) {
  check_alike(first, first);
  check_alike(first, second);
  if (is_given(bias)) check_alike(first, {"bias", *bias});
  TORCH_CHECK(first.tensor.is_complex() || second.tensor.is_complex(), first.name, " and ",
              second.name, " are both real (", torch_name(first.tensor.scalar_type()),
              "), but at least one must be complex");
  return c10::toComplexType(first.tensor.scalar_type());
}

inline void check_shapes(bool fit, const char* needed, Named first, Named second) {
  TORCH_CHECK(fit, first.name, " has shape ", first.tensor.sym_sizes(), " and ", second.name,
              " has shape ", second.tensor.sym_sizes(), ", but ", needed);
}

inline const ActivationInfo& check_activation(std::string_view name, Constants constants,
                                              const OptionalTensor& parameter) {
  const ActivationInfo& info = find_activation(name);
  TORCH_CHECK_VALUE(constants.size() == info.constants, "activation '", name, "' takes ",
                    info.constants, " constants, but got ", constants.size());
  TORCH_CHECK_VALUE(
      is_given(parameter) == info.learnable, "activation '", name,
      info.learnable ? "' needs a parameter, but got none" : "' takes no parameter, but got one");
  return info;
}

// Checks modReLU's bias as a user gives it.
inline void check_parameter(const Tensor& parameter, const Tensor& x, const c10::SymInt& features) {
  TORCH_CHECK(parameter.is_floating_point(), "the activation's bias is ",
              torch_name(parameter.scalar_type()),
              ", but must be real; ck.cast changes a model's dtype and keeps it so");
  TORCH_CHECK(parameter.device() == x.device(), "the input is on ", x.device(),
              " and the activation's bias is on ", parameter.device(),
              ", but they must be on the same device");
  TORCH_CHECK(
      parameter.dim() == 1 && (parameter.sym_size(0) == 1 || parameter.sym_size(0) == features),
      "the activation's bias has shape ", parameter.sym_sizes(), ", but must have shape [1] or [",
      features, "]");
}

}  // namespace cplx
