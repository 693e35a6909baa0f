// The epilogue that an op can end in: z = sums + bias, and y = activation(z). epilogue_autograd.h
// has what it saves, and its backward.
#pragma once

#include <ATen/ops/empty_strided.h>

#include <deque>

#include "backend.h"

namespace cplx {

// What the backward pass reads besides the incoming gradient.
enum class Saves { kNothing, kOutput, kInput };

// A row of the table in cplx_kernels, which hands each one over at import.
struct ActivationInfo {
  std::string name;
  int formula;
  Saves saves;
  bool real_valued;
  // Coefficients come as constants, or as a parameter with a value for each feature: a real one for
  // one coefficient, and a complex one for two.
  size_t coefficients;
  bool takes_constants, takes_parameter;
};

inline std::deque<ActivationInfo> activations;

inline const ActivationInfo& find_activation(std::string_view name) {
  for (const ActivationInfo& info : activations) {
    if (info.name == name) return info;
  }
  std::string names;
  for (const ActivationInfo& info : activations) {
    names.append(names.empty() ? "" : ", ").append(info.name);
  }
  C10_THROW_ERROR(ValueError, c10::str("unknown activation '", name, "'; choose from ", names));
}

struct Epilogue {
  Tensor bias, parameter;
  const ActivationInfo& activation;
  Constants constants;

  Epilogue(const OptionalTensor& given_bias, const OptionalTensor& given_parameter,
           std::string_view name, Constants constants)
      : bias(given_bias.value_or(Tensor())),
        parameter(given_parameter.value_or(Tensor())),
        activation(find_activation(name)),
        constants(constants) {
    const bool learned = parameter.defined();
    TORCH_CHECK_VALUE(
        learned ? activation.takes_parameter : activation.takes_constants, "activation '", name,
        learned ? "' takes no parameter, but got one" : "' needs a parameter, but got none");
    const size_t needed = learned ? 0 : activation.coefficients;
    TORCH_CHECK_VALUE(constants.size() == needed, "activation '", name, "' takes ", needed,
                      " constants, but got ", constants.size());
  }

  // Only the real part of the sums is needed.
  bool takes_real_part() const {
    return activation.real_valued && activation.saves == Saves::kNothing;
  }

  at::ScalarType result_type(const Tensor& operand) const {
    return activation.real_valued ? real_type(operand) : complex_type(operand);
  }

  at::ScalarType parameter_type(const Tensor& operand) const {
    return activation.coefficients == 2 ? complex_type(operand) : real_type(operand);
  }

  // For a public op: gives a user's bias and parameter the types that an inner op takes, and a
  // parameter of (1) or (N) the shape `features`, which ends in N.
  Epilogue& conform(Named operand, Sizes features) {
    if (bias.defined() && !bias.is_complex()) {
      check_alike(operand, {"bias", bias});
      bias = as_complex(bias);
    }
    if (!parameter.defined()) return *this;
    const bool pairs = activation.coefficients == 2;
    TORCH_CHECK(pairs ? parameter.is_complex() : parameter.is_floating_point(),
                "the activation's parameter is ", torch_name(parameter.scalar_type()),
                ", but must be ", pairs ? "complex" : "real",
                "; ck.cast changes a model's dtype and keeps it so");
    TORCH_CHECK(parameter.dim() == 1, "the activation's parameter must have one axis");
    parameter = parameter.to(parameter_type(operand.tensor));
    if (parameter.sym_sizes() != features) parameter = parameter.expand_symint(features);
    return *this;
  }

  // For an inner op: checks the bias and the parameter.
  void check(Named operand, Sizes features, bool keep_z = false) const {
    check_exactly(operand, {"bias", bias}, features, complex_type(operand.tensor));
    check_exactly(operand, {"parameter", parameter}, features, parameter_type(operand.tensor));
    TORCH_CHECK(!keep_z || !takes_real_part(), "keep_z must be false for activation '",
                activation.name, "', which computes only half of z");
  }

  Epilogue readable() const {
    Epilogue result = *this;
    result.bias = cplx::readable({"bias", bias});
    result.parameter = cplx::readable({"the activation's parameter", parameter});
    return result;
  }

  // For the CPU kernels, with features along the columns.
  template <typename Real>
  ActivationOf<Real> activation_on_simd() const {
    ActivationOf<Real> result{activation.formula, {}, repeated_rows<Real>(parameter)};
    std::copy(constants.begin(), constants.end(), result.constants);
    return result;
  }

  template <typename Real>
  EpilogueOf<Real> on_simd(const Tensor& y, const Tensor& z) const {
    return {repeated_rows<Real>(bias), activation_on_simd<Real>(), matrices<Real>(fresh_output(y)),
            matrices<Real>(fresh_output(z))};
  }

  // The activation in plain torch. `shaped` is the parameter, shaped to broadcast against z.
  Tensor activate_in_torch(const Tensor& z, const Tensor& shaped) const {
    return call_python<Tensor>("activate", z, activation.name, constants.vec(), shaped);
  }

  // Its pullback in differentiable ops: dz, and the parameter's gradient before it is summed.
  std::pair<Tensor, OptionalTensor> pull_back_in_torch(const Tensor& grad, const Tensor& saved,
                                                       const Tensor& shaped) const {
    return call_python<std::pair<Tensor, OptionalTensor>>(
        "activation_pull_back", grad, as_complex(saved), activation.name, constants.vec(), shaped);
  }
};

// A bias or a parameter of (N) or (G, N), shaped to broadcast against (M, N) or (G, M, N).
inline Tensor as_row(const Tensor& vector) {
  return vector.defined() && vector.dim() == 2 ? vector.unsqueeze(1) : vector;
}

// (N) for a result of (M, N), and (G, N) for one of (G, M, N).
inline Shape row_shape(Sizes result) {
  return result.size() == 2 ? Shape{result[1]} : Shape{result[0], result[2]};
}

// With `rows_outer`, a (G, M, N) result lies in memory as (M, G, N).
inline Tensor new_matrices(const Tensor& like, Sizes shape, at::ScalarType dtype, bool rows_outer) {
  if (!rows_outer || shape.size() == 2) return new_tensor(like, shape, dtype);
  return at::empty_strided_symint(shape, {shape[2], shape[0] * shape[2], 1},
                                  like.options().dtype(dtype));
}

}  // namespace cplx
