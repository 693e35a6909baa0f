// What an autograd function saves of its epilogue, and the way back through it.
#pragma once

#include "epilogue.h"

namespace cplx {

// The two inner ops of activate.cpp that pull a gradient back through an activation. Both return
// (dz, dbias, dparameter). The last two are empty unless asked for, and dz where it is grad itself.
namespace activate {

// For (M, N) or (G, M, N), with sums of (N) or (G, N).
std::tuple<Tensor, Tensor, Tensor> backward_of_matrices(const Tensor& grad, const Tensor& saved,
                                                        const OptionalTensor& parameter,
                                                        std::string_view activation,
                                                        Constants constants, bool rows_outer,
                                                        bool for_bias, bool for_parameter);

// For any shape and layout, with features along `dim`. dz is laid out as `saved` is.
std::tuple<Tensor, Tensor, Tensor> backward_along(const Tensor& grad, const Tensor& saved,
                                                  const OptionalTensor& parameter,
                                                  std::string_view activation, Constants constants,
                                                  int64_t dim, bool for_bias, bool for_parameter);

}  // namespace activate

// Where a result's features lie: along one axis, or else as the columns of each of its matrices.
struct Features {
  std::optional<int64_t> dim;
  bool rows_outer = false;

  // A value for each feature, or one for all, shaped to broadcast against the result.
  Tensor shaped(const Tensor& values, const Tensor& result) const {
    if (!dim || !values.defined()) return as_row(values);
    if (values.sym_numel() == 1) return values.reshape({});
    Shape shape(result.dim() - *dim, 1);
    shape[0] = values.sym_size(0);
    return values.reshape_symint(shape);
  }

  Tensor sums(const Tensor& tensor) const {
    if (!dim) return tensor.sum(-2);
    c10::DimVector others;
    for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
      if (axis != *dim) others.push_back(axis);
    }
    return others.empty() ? tensor : tensor.sum(others);
  }
};

struct EpilogueGradients {
  Tensor dz, dbias, dparameter;
};

// Saves the operands, and after them what the epilogue's backward reads. Returns the function's
// outputs: y, and z if it was kept. That is an output, not a hidden intermediate, so that second
// derivatives flow back through it.
inline variable_list save_with_epilogue(AutogradContext* ctx, variable_list operands,
                                        const Epilogue& e, const Tensor& y, const Tensor& z,
                                        bool kept_z) {
  const Saves saves = e.activation.saves;
  operands.push_back(e.parameter);
  operands.push_back(saves == Saves::kOutput ? y : saves == Saves::kInput ? z : Tensor());
  ctx->save_for_backward(std::move(operands));
  ctx->saved_data["epilogue"] =
      c10::ivalue::Tuple::create(e.activation.name, as_tuple(e.constants), e.bias.defined());
  ctx->set_materialize_grads(false);
  return kept_z ? variable_list{y, z} : variable_list{y};
}

// What an inner op returns for those outputs.
inline std::tuple<Tensor, Tensor> y_and_z(const variable_list& outputs, bool keep_z) {
  const Tensor& y = outputs[0];
  return {y, keep_z ? outputs[1] : y.new_empty({0}, y.options().dtype(complex_type(y)))};
}

// The function's tensor arguments are `operands` operands, the bias and the parameter. Gradients
// that nobody asked for stay undefined, and so do all three if none came in.
inline EpilogueGradients through_epilogue(AutogradContext* ctx, const variable_list& all_saved,
                                          const variable_list& grads, int operands,
                                          Features features) {
  const auto& call = ctx->saved_data["epilogue"].toTupleRef().elements();
  const std::vector<double> constants = from_tuple<double>(call[1]);
  const Tensor &parameter = all_saved.end()[-2], &saved = all_saved.back();
  const Epilogue e({}, parameter, call[0].toStringView(), constants);
  // needs_input_grad counts only the tensors that were given.
  const bool has_bias = call[2].toBool(), for_bias = has_bias && ctx->needs_input_grad(operands);
  const bool for_parameter = parameter.defined() && ctx->needs_input_grad(operands + has_bias);
  const Tensor grad = dense(grads[0]), grad_z = grads.size() > 1 ? dense(grads[1]) : Tensor();

  const auto fused = [&](const Tensor& grad, const Tensor& saved, bool sums_bias) {
    const auto call = [&](auto op, auto layout) {
      return op(grad, saved, if_defined(parameter), e.activation.name, constants, layout, sums_bias,
                for_parameter);
    };
    return features.dim ? call(InnerOp<activate::backward_along>::call, *features.dim)
                        : call(InnerOp<activate::backward_of_matrices>::call, features.rows_outer);
  };

  EpilogueGradients result{grad};
  if (grad.defined() && e.activation.saves != Saves::kNothing) {
    if (at::GradMode::is_enabled()) {
      // The fused pass has no derivative of its own, so it serves only when none will be taken.
      const Tensor shaped = features.shaped(parameter, grad);
      const auto [dz, shares] = e.pull_back_in_torch(grad, saved, shaped);
      result.dz = dz;
      if (for_parameter) {
        result.dparameter = shares->sum_to_size_symint(shaped.sym_sizes()).reshape_as(parameter);
      }
    } else {
      const bool sums_bias = for_bias && !grad_z.defined();
      const auto [dz, dbias, dparameter] = fused(grad, saved, sums_bias);
      result = {dz, sums_bias ? dbias : Tensor(), for_parameter ? dparameter : Tensor()};
    }
  } else if (grad.defined() && for_bias && !grad_z.defined() && grad.is_cpu() &&
             !at::GradMode::is_enabled()) {
    result.dbias = std::get<1>(fused(grad, grad, true));
  }
  if (grad_z.defined()) result.dz = result.dz.defined() ? result.dz.add(grad_z) : grad_z;
  if (for_bias && result.dz.defined() && !result.dbias.defined()) {
    result.dbias = as_complex(features.sums(result.dz));
  }
  return result;
}

}  // namespace cplx
