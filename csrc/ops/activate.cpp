// An activation on its own, and the backward pass of any epilogue.
#include <ATen/ops/empty_like.h>
#include <ATen/ops/real.h>

#include "elementwise.h"
#include "epilogue_autograd.h"

namespace cplx::activate {

// The shape of a bias and a parameter. With no bias, one value of the parameter may serve all
// elements, and then `dim` does not matter.
Shape features_along(int64_t dim, const Tensor& tensor, bool has_bias, const Tensor& parameter) {
  if (!has_bias && (!parameter.defined() || parameter.sym_numel() == 1)) return {1};
  TORCH_CHECK_INDEX(dim >= 0 && dim < tensor.dim(), "dim is ", dim, ", but the tensor has ",
                    tensor.dim(), " axes");
  return {tensor.sym_size(dim)};
}

Tensor new_like(const Tensor& tensor, at::ScalarType dtype) {
  return at::empty_like(tensor, tensor.options().dtype(dtype));
}

// (y, z) with z = x + bias and y = activation(z). z is empty unless kept.
std::tuple<Tensor, Tensor> kernel(const Tensor& x, const OptionalTensor& bias,
                                  const OptionalTensor& parameter, std::string_view activation,
                                  Constants constants, int64_t dim, bool keep_z) {
  check_alike({"z", x}, {"z", x});
  const Epilogue e(bias, parameter, activation, constants);
  e.check({"z", x}, features_along(dim, x, is_given(bias), e.parameter), keep_z);
  const Tensor y = new_like(x, e.result_type(x));
  const Tensor z = keep_z ? new_like(x, complex_type(x)) : Tensor();
  if (!x.is_meta() && x.numel() > 0) finish_along(dim, readable({"z", x}), e.readable(), y, z);
  return {y, or_empty(z, x, complex_type(x))};
}

// What the two backward ops share. `pass` has their arguments and an empty dz, and run(pass) fills
// in its outputs.
std::tuple<Tensor, Tensor, Tensor> backward(BackwardPass pass, Sizes features, bool for_bias,
                                            bool for_parameter, const auto& run) {
  const Tensor &grad = pass.grad, &saved = pass.saved;
  const ActivationInfo& activation = pass.e.activation;
  check_alike({"saved", saved}, {"grad", grad});
  TORCH_CHECK_VALUE(
      !pass.only_sums() || (for_bias && !for_parameter && (grad.is_cpu() || grad.is_meta())),
      "activation '", activation.name, "' has no backward pass: its gradient is the incoming one");
  TORCH_CHECK(grad.is_complex() != activation.real_valued, "grad is ",
              torch_name(grad.scalar_type()),
              ", but must have the dtype of the activation's output");
  check_shapes(grad.sym_sizes() == saved.sym_sizes(), "they must be the same", {"grad", grad},
               {"saved", saved});
  pass.e.check({"saved", saved}, features);
  const at::ScalarType dtype = complex_type(saved), parameter_type = pass.e.parameter_type(saved);
  if (for_bias) pass.dbias = new_tensor(saved, features, dtype);
  if (for_parameter && pass.e.parameter.defined()) {
    pass.dparameter = new_tensor(saved, features, parameter_type);
  }
  if (!saved.is_meta() && saved.numel() > 0) {
    run(BackwardPass{readable({"grad", grad}), readable({"the saved tensor", saved}),
                     pass.e.readable(), pass.dz, pass.dbias, pass.dparameter});
  } else if (!saved.is_meta()) {
    if (pass.dbias.defined()) pass.dbias.zero_();
    if (pass.dparameter.defined()) pass.dparameter.zero_();
  }
  return {or_empty(pass.only_sums() ? Tensor() : pass.dz, saved, dtype),
          or_empty(pass.dbias, saved, dtype), or_empty(pass.dparameter, saved, parameter_type)};
}

std::tuple<Tensor, Tensor, Tensor> backward_of_matrices(const Tensor& grad, const Tensor& saved,
                                                        const OptionalTensor& parameter,
                                                        std::string_view activation,
                                                        Constants constants, bool rows_outer,
                                                        bool for_bias, bool for_parameter) {
  check_alike({"saved", saved}, {"saved", saved});
  const Sizes shape = saved.sym_sizes();
  check_shapes(shape.size() == 2 || shape.size() == 3, "both must be (M, N) or (G, M, N)",
               {"grad", grad}, {"saved", saved});
  return backward({grad, saved, Epilogue({}, parameter, activation, constants),
                   new_matrices(saved, shape, complex_type(saved), rows_outer)},
                  row_shape(shape), for_bias, for_parameter,
                  [](BackwardPass pass) { run_on_backend(pass, pass.dz); });
}

std::tuple<Tensor, Tensor, Tensor> backward_along(const Tensor& grad, const Tensor& saved,
                                                  const OptionalTensor& parameter,
                                                  std::string_view activation, Constants constants,
                                                  int64_t dim, bool for_bias, bool for_parameter) {
  check_alike({"saved", saved}, {"saved", saved});
  const Shape features = features_along(dim, saved, for_bias, parameter.value_or(Tensor()));
  const auto run = [&](const BackwardPass& whole) {
    const AsMatrices seen(whole.dz, dim, features[0].expect_int());
    BackwardPass pass{
        seen(whole.grad), seen(whole.saved),          seen(whole.e),
        seen(whole.dz),   seen.parts_of(whole.dbias), seen.parts_of(whole.dparameter)};
    run_on_backend(pass, pass.dz);
    seen.add_up(pass.dbias, whole.dbias);
    seen.add_up(pass.dparameter, whole.dparameter);
  };
  return backward({grad, saved, Epilogue({}, parameter, activation, constants),
                   new_like(saved, complex_type(saved))},
                  features, for_bias, for_parameter, run);
}

struct Activate : torch::autograd::Function<Activate> {
  static variable_list forward(AutogradContext* ctx, const Tensor& x, const OptionalTensor& bias,
                               const OptionalTensor& parameter, std::string_view activation,
                               Constants constants, int64_t dim, bool keep_z) {
    const Epilogue e(bias, parameter, activation, constants);
    // With no bias, z is the input itself.
    keep_z = keep_z || (is_given(bias) && e.activation.saves == Saves::kInput);
    const auto [y, z] = InnerOp<kernel>::call_below_autograd(x, bias, parameter, activation,
                                                             constants, dim, keep_z);
    ctx->saved_data["call"] = c10::ivalue::Tuple::create(dim, x.is_complex());
    return save_with_epilogue(ctx, {}, e, y, keep_z ? z : x, keep_z);
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    const auto& call = ctx->saved_data["call"].toTupleRef().elements();
    auto [dz, dbias, dparameter] =
        through_epilogue(ctx, ctx->get_saved_variables(), grads, 1, {call[0].toInt()});
    if (dz.defined()) dz = call[1].toBool() ? as_complex(dz) : at::real(dz);
    return {dz, dbias, dparameter, {}, {}, {}, {}};
  }
};

std::tuple<Tensor, Tensor> with_autograd(const Tensor& x, const OptionalTensor& bias,
                                         const OptionalTensor& parameter,
                                         std::string_view activation, Constants constants,
                                         int64_t dim, bool keep_z) {
  if (!any_tracked(x, bias, parameter)) {
    return InnerOp<kernel>::call_below_autograd(x, bias, parameter, activation, constants, dim,
                                                keep_z);
  }
  return y_and_z(Activate::apply(x, bias, parameter, activation, constants, dim, keep_z), keep_z);
}

Tensor activate(const Tensor& z, const OptionalTensor& bias, std::string_view activation,
                Constants constants, const OptionalTensor& parameter, int64_t dim) {
  Epilogue e(bias, parameter, activation, constants);
  if (dim < 0) dim += z.dim();
  e.conform({"z", z}, features_along(dim, z, is_given(bias), e.parameter));
  return std::get<0>(InnerOp<kernel>::call(z, if_defined(e.bias), if_defined(e.parameter),
                                           activation, constants, dim, false));
}

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  define_public(m,
                "activate(Tensor z, Tensor? bias, str activation, float[] constants, "
                "Tensor? parameter, int dim, " CPLX_BUILD_ARGUMENT ") -> Tensor",
                activate);
  define_inner<kernel, with_autograd>(
      m,
      "_activate(Tensor x, Tensor? bias, Tensor? parameter, str activation, float[] constants, "
      "int dim, bool keep_z) -> (Tensor, Tensor)");
  // Two ops with like names, which exported programs have stored. `_activate_backward` is for a
  // result of any shape, whose features run along `dim`: a bare activation's, or a convolution's.
  define_inner<backward_along>(
      m,
      "_activate_backward(Tensor grad, Tensor saved, Tensor? parameter, str activation, "
      "float[] constants, int dim, bool for_bias, bool for_parameter) -> (Tensor, Tensor, Tensor)");
  // `_activation_backward` is for a product's matrices. Each group has sums of its own.
  define_inner<backward_of_matrices>(
      m,
      "_activation_backward(Tensor grad, Tensor saved, Tensor? parameter, str activation, "
      "float[] constants, bool rows_outer, bool for_bias, bool for_parameter) "
      "-> (Tensor, Tensor, Tensor)");
}

}  // namespace cplx::activate
