// The checks that keep the kernels within their operands, however an op is called. Users of the
// Python functions do not see these messages: a failed call is repeated on the reference path,
// whose checks speak of the user's own arguments.
#pragma once

#include <ATen/Context.h>
#include <ATen/ops/zeros.h>

#include "../cpu/api.h"
#include "op.h"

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

// Checks the types and devices of two operands, and returns the complex type.
inline at::ScalarType common_dtype(Named first, Named second) {
  check_alike(first, first);
  check_alike(first, second);
  TORCH_CHECK(first.tensor.is_complex() || second.tensor.is_complex(), first.name, " and ",
              second.name, " are both real (", torch_name(first.tensor.scalar_type()),
              "), but at least one must be complex");
  return c10::toComplexType(first.tensor.scalar_type());
}

inline void check_shapes(bool fit, const char* needed, Named first, Named second) {
  TORCH_CHECK(fit, first.name, " has shape ", first.tensor.sym_sizes(), " and ", second.name,
              " has shape ", second.tensor.sym_sizes(), ", but ", needed);
}

// Checks a tensor that may be absent, and whose dtype and shape follow from the operands.
inline void check_exactly(Named operand, Named other, Sizes shape, at::ScalarType dtype) {
  if (!other.tensor.defined()) return;
  check_alike(operand, other);
  TORCH_CHECK(other.tensor.scalar_type() == dtype, other.name, " is ",
              torch_name(other.tensor.scalar_type()), ", but must be ", torch_name(dtype));
  TORCH_CHECK(other.tensor.sym_sizes() == shape, other.name, " has shape ",
              other.tensor.sym_sizes(), ", but must have shape ", shape);
}

inline std::string_view precision_of_torch(at::Float32Op op) {
  const auto setting = at::globalContext().float32Precision(at::Float32Backend::CUDA, op);
  return setting == at::Float32Precision::TF32 ? "high" : "highest";
}

// An inner op's precision may be this one, which is looked up when the op runs. Neither Dynamo's
// guards nor the compile cache know that setting, so a traced graph must not hold its value.
constexpr std::string_view kAsCudnn = "torch.backends.cudnn.conv.fp32_precision";

inline std::string_view settled(std::string_view precision) {
  return precision == kAsCudnn ? precision_of_torch(at::Float32Op::CONV) : precision;
}

inline Precision find_precision(std::string_view name) {
  name = settled(name);
  if (name == "highest") return Precision::kHighest;
  if (name == "high") return Precision::kHigh;
  TORCH_CHECK_VALUE(name == "medium", "unknown precision '", name,
                    "'; choose from highest, high, medium");
  return Precision::kMedium;
}

// For a product with no precision given, TF32 is allowed where torch's settings allow it.
inline std::string_view resolve_precision(OptionalName precision, const Tensor& x) {
  if (precision) return *precision;
  return x.is_cuda() ? precision_of_torch(at::Float32Op::MATMUL) : "highest";
}

// The tensor as a back end may read it: every element lies in its memory, just as it is. The
// dispatcher sees to lazy bits as a rule, but not below a Python dispatch mode or subclass.
inline Tensor readable(Named named) {
  const Tensor& tensor = named.tensor;
  if (!tensor.defined() || tensor.numel() == 0) return tensor;
  if (tensor._is_zerotensor()) return at::zeros(tensor.sizes(), tensor.options());
  if (tensor.has_storage()) {
    int64_t last = tensor.storage_offset();
    for (int64_t i = 0; i < tensor.dim(); ++i) last += (tensor.size(i) - 1) * tensor.stride(i);
    const size_t needed = (last + 1) * tensor.itemsize(), found = tensor.storage().nbytes();
    TORCH_CHECK(found >= needed, named.name, " has shape ", tensor.sizes(), " and needs ", needed,
                " bytes, but its storage has been resized to ", found);
  }
  return tensor.resolve_conj().resolve_neg();
}

}  // namespace cplx
