// What every op family uses to define its ops. Families share translation units, so each
// keeps its own names in a namespace of its own.
//
// A family has public ops, which reshape what a user gave in differentiable steps, and inner ops,
// which check, allocate and run a back end. Sizes are symbolic, so on meta tensors an inner op is
// its own shape kernel. Exported programs store all schemas, the inner ones too: a schema may gain
// arguments with defaults, but never changes otherwise.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>

#include <optional>
#include <string_view>
#include <tuple>

namespace cplx {

namespace py = pybind11;
using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using OptionalTensor = std::optional<Tensor>;
using OptionalName = std::optional<std::string_view>;
using Constants = at::ArrayRef<double>;
using Sizes = c10::SymIntArrayRef;
using Shape = c10::SymDimVector;

// A public op's last argument, which it ignores. Traced calls carry a digest of this package in it,
// and so into the keys of torch's compile caches, which would otherwise outlive a changed backward.
#define CPLX_BUILD_ARGUMENT "str build=\"\""

// Calls an inner op through the dispatcher, as in InnerOp<kernel>::call(...).
template <auto* kernel, typename = decltype(kernel)>
struct InnerOp;

template <auto* kernel, typename Result, typename... Arguments>
struct InnerOp<kernel, Result (*)(Arguments...)> {
  // A function, since a static member might be constructed after the op has been defined.
  static std::string& name() {
    static std::string full_name;
    return full_name;
  }

  static Result call(Arguments... arguments) {
    static const auto op = c10::Dispatcher::singleton()
                               .findSchemaOrThrow(name().c_str(), "")
                               .template typed<Result(Arguments...)>();
    return op.call(arguments...);
  }

  static Result call_below_autograd(Arguments... arguments) {
    at::AutoDispatchBelowADInplaceOrView guard;
    return call(arguments...);
  }
};

// Defines an op, and returns its full name.
inline std::string define(torch::Library& library, std::string_view schema) {
  library.def(std::string(schema).c_str(), {at::Tag::pt2_compliant_tag});
  return c10::str("cplx_kernels::", schema.substr(0, schema.find('(')));
}

// `autograd` has the kernel's signature. Without it, the op has no derivative.
template <auto* kernel, decltype(kernel) autograd = nullptr>
void define_inner(torch::Library& library, std::string_view schema) {
  using enum c10::DispatchKey;
  const char* name = (InnerOp<kernel>::name() = define(library, schema)).c_str();
  for (const auto key : {CompositeExplicitAutograd, Meta}) library.impl(name, key, kernel);
  if constexpr (autograd == nullptr) {
    library.impl(name, Autograd, torch::autograd::autogradNotImplementedFallback());
  } else {
    library.impl(name, Autograd, autograd);
  }
}

// What module.cpp adds to the pybind11 module.
inline std::vector<std::function<void(py::module_&)>> entries;

template <typename T>
struct FromPython {
  using Type = T;
};
template <typename T>
struct FromPython<at::ArrayRef<T>> {
  using Type = const std::vector<T>&;
};

// The function lacks `build`. It also becomes an entry of the pybind11 module, which skips the 2
// microseconds or so that torch.ops spends on parsing arguments.
template <typename Result, typename... Arguments>
void define_public(torch::Library& library, std::string_view schema,
                   Result (*function)(Arguments...)) {
  const std::string name = define(library, schema);
  library.impl(
      name.c_str(), c10::DispatchKey::CompositeImplicitAutograd,
      [function](Arguments... arguments, std::string_view) { return function(arguments...); });
  entries.push_back([=](py::module_& module) {
    module.def(name.substr(name.rfind(':') + 1).c_str(),
               torch::wrap_pybind_function_no_gil(
                   [function](typename FromPython<Arguments>::Type... arguments) {
                     return function(arguments...);
                   }));
  });
}

inline bool is_given(const OptionalTensor& tensor) { return tensor && tensor->defined(); }

inline OptionalTensor if_defined(const Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

// Whether autograd has to record a call. A tensor with a tangent counts, so that Function::apply
// refuses it rather than it be dropped.
inline bool any_tracked(const auto&... tensors) {
  const auto tracked = [](const OptionalTensor& tensor) {
    return is_given(tensor) && ((at::GradMode::is_enabled() && tensor->requires_grad()) ||
                                tensor->_fw_grad(/*level=*/0).defined());
  };
  return (tracked(tensors) || ...);
}

// An incoming gradient is sparse where the output went into a sparse gather or embedding.
inline Tensor dense(const Tensor& grad) {
  return !grad.defined() || grad.layout() == at::kStrided ? grad : grad.to_dense();
}

inline at::ScalarType complex_type(const Tensor& t) { return c10::toComplexType(t.scalar_type()); }
inline at::ScalarType real_type(const Tensor& t) { return c10::toRealValueType(t.scalar_type()); }

inline Tensor as_complex(const Tensor& tensor) {
  return tensor.is_complex() ? tensor : tensor.to(complex_type(tensor));
}

inline Tensor new_tensor(const Tensor& like, Sizes shape, at::ScalarType dtype) {
  return at::empty_symint(shape, like.options().dtype(dtype));
}

// An op cannot return nothing in a tensor's place.
inline Tensor or_empty(const Tensor& tensor, const Tensor& like, at::ScalarType dtype) {
  return tensor.defined() ? tensor : new_tensor(like, {0}, dtype);
}

inline c10::SymInt count_of(Sizes sizes) {
  c10::SymInt count = 1;
  for (const c10::SymInt& size : sizes) count *= size;
  return count;
}

inline Shape joined(Sizes first, Sizes second) {
  Shape sizes(first.begin(), first.end());
  sizes.append(second.begin(), second.end());
  return sizes;
}

// Compiled autograd hashes what a function saves, and cannot hash a list.
template <typename T>
c10::IValue as_tuple(at::ArrayRef<T> items) {
  return c10::ivalue::Tuple::create(std::vector<c10::IValue>(items.begin(), items.end()));
}

template <typename T>
std::vector<T> from_tuple(const c10::IValue& tuple) {
  std::vector<T> items;
  for (const c10::IValue& item : tuple.toTupleRef().elements()) items.push_back(item.to<T>());
  return items;
}

// What backward knows of a bilinear op's two operands, whether or not it has saved them.
struct Operands {
  bool conjugate[2], complex[2];

  c10::IValue pack() const {
    return conjugate[0] | conjugate[1] << 1 | complex[0] << 2 | complex[1] << 3;
  }
  static Operands unpack(const c10::IValue& value) {
    const auto bit = [bits = value.toInt()](int i) { return (bits >> i & 1) != 0; };
    return {{bit(0), bit(1)}, {bit(2), bit(3)}};
  }
  // An operand's gradient is the incoming one times the other operand's conjugate, and the whole is
  // conjugated if the operand was. So the incoming gradient takes the operand's own flag, and the
  // other operand takes this one.
  bool conjugate_other() const { return conjugate[0] == conjugate[1]; }
};

}  // namespace cplx
