// The inner ops below autograd: check, allocate, and hand over to a back end. Sizes are symbolic,
// so on meta tensors these same functions are the shape-only kernels.
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>

#include "backends.h"
#include "checks.h"

namespace cplx {
namespace {

using Shape = c10::SmallVector<c10::SymInt, 6>;

Tensor new_tensor(const Tensor& like, c10::SymIntArrayRef shape, at::ScalarType dtype) {
  return at::empty_symint(shape, like.options().dtype(dtype));
}

Tensor new_result(const Tensor& like, c10::SymIntArrayRef shape, at::ScalarType dtype,
                  bool rows_outer) {
  if (!rows_outer || shape.size() == 2) return new_tensor(like, shape, dtype);
  return at::empty_strided_symint(shape, {shape[2], shape[0] * shape[2], 1},
                                  like.options().dtype(dtype));
}

// An op cannot return nothing in a tensor's place.
Tensor or_empty(const Tensor& tensor, const Tensor& like, at::ScalarType dtype) {
  return tensor.defined() ? tensor : new_tensor(like, {0}, dtype);
}

// (N) for a result of (M, N), and (G, N) for one of (G, M, N).
Shape row_shape(c10::SymIntArrayRef result) {
  return result.size() == 2 ? Shape{result[1]} : Shape{result[0], result[2]};
}

void check_row(Named operand, Named row, c10::SymIntArrayRef result, at::ScalarType dtype) {
  if (!row.tensor.defined()) return;
  check_alike(operand, row);
  TORCH_CHECK(row.tensor.scalar_type() == dtype, row.name, " is ",
              torch_name(row.tensor.scalar_type()), ", but must be ", torch_name(dtype));
  const Shape needed = row_shape(result);
  TORCH_CHECK(row.tensor.sym_sizes() == c10::SymIntArrayRef(needed), row.name, " has shape ",
              row.tensor.sym_sizes(), ", but must have shape ", c10::SymIntArrayRef(needed));
}

template <typename Call>
void run_on_backend(Call& call, const Tensor& output) {
  const bool single = c10::toRealValueType(output.scalar_type()) == at::kFloat;
  const bool triton = output.is_cuda() || (output.is_cpu() && triton_takes_cpu());
  if (single && triton && run_triton(call)) return;
  single&& output.is_cpu() ? run_simd(call) : run_torch(call);
}

}  // namespace

std::tuple<Tensor, Tensor> product_kernel(const Tensor& x, const Tensor& w,
                                          const OptionalTensor& given_bias,
                                          const OptionalTensor& given_parameter,
                                          std::string_view name, Constants constants,
                                          std::string_view precision, bool conj_x, bool conj_w,
                                          bool rows_outer, bool keep_z) {
  const at::ScalarType dtype = common_dtype({"x", x}, {"w", w}), part = c10::toRealValueType(dtype);
  const ActivationInfo& activation = check_activation(name, constants, given_parameter);
  find_precision(precision);
  check_shapes(x.dim() == w.dim() &&
                   (x.dim() == 2 || (x.dim() == 3 && x.sym_size(0) == w.sym_size(0))) &&
                   x.sym_size(-1) == w.sym_size(-1),
               "they must be (M, K) and (N, K), or (G, M, K) and (G, N, K)", {"x", x}, {"w", w});
  TORCH_CHECK(!keep_z || activation.id != Activation::kReal,
              "keep_z must be false for activation 'real', which computes only half of z");
  Shape shape(x.sym_sizes().begin(), x.sym_sizes().end());
  shape.back() = w.sym_size(-2);
  const Tensor bias = given_bias.value_or(Tensor()), parameter = given_parameter.value_or(Tensor());
  check_row({"x", x}, {"bias", bias}, shape, dtype);
  check_row({"x", x}, {"parameter", parameter}, shape, part);

  ProductCall call{x,
                   w,
                   bias,
                   parameter,
                   new_result(x, shape, activation.real_valued ? part : dtype, rows_outer),
                   keep_z ? new_result(x, shape, dtype, rows_outer) : Tensor(),
                   activation,
                   constants,
                   precision,
                   conj_x,
                   conj_w};
  if (!x.is_meta() && call.y.numel() > 0) run_on_backend(call, call.y);
  return {call.y, or_empty(call.z, x, dtype)};
}

std::tuple<Tensor, Tensor, Tensor> activation_backward_kernel(const Tensor& grad,
                                                              const Tensor& saved,
                                                              const OptionalTensor& given_parameter,
                                                              std::string_view name,
                                                              Constants constants, bool rows_outer,
                                                              bool for_bias, bool for_parameter) {
  const at::ScalarType dtype = common_dtype({"saved", saved}, {"grad", grad});
  const at::ScalarType part = c10::toRealValueType(dtype);
  const ActivationInfo& activation = check_activation(name, constants, given_parameter);
  TORCH_CHECK_VALUE(activation.saves != Saves::kNothing, "activation '", name,
                    "' has no backward pass: its gradient is the incoming one");
  TORCH_CHECK(
      saved.is_complex() && grad.is_complex() != activation.real_valued, "saved is ",
      torch_name(saved.scalar_type()), " and grad is ", torch_name(grad.scalar_type()),
      ", but saved must be complex and grad must have the dtype of the activation's output");
  const c10::SymIntArrayRef shape = saved.sym_sizes();
  check_shapes((shape.size() == 2 || shape.size() == 3) && grad.sym_sizes() == shape,
               "both must be (M, N) or (G, M, N)", {"grad", grad}, {"saved", saved});
  const Tensor parameter = given_parameter.value_or(Tensor());
  check_row({"saved", saved}, {"parameter", parameter}, shape, part);

  const auto new_sums = [&](bool wanted, at::ScalarType type) {
    return wanted ? new_tensor(saved, row_shape(shape), type) : Tensor();
  };
  BackwardCall call{grad,
                    saved,
                    parameter,
                    new_result(saved, shape, dtype, rows_outer),
                    new_sums(for_bias, dtype),
                    new_sums(for_parameter && activation.learnable, part),
                    activation,
                    constants};
  if (!saved.is_meta() && saved.numel() > 0) {
    run_on_backend(call, call.dz);
  } else if (!saved.is_meta()) {
    if (call.dbias.defined()) call.dbias.zero_();
    if (call.dparameter.defined()) call.dparameter.zero_();
  }
  return {call.dz, or_empty(call.dbias, saved, dtype), or_empty(call.dparameter, saved, part)};
}

Tensor modewise_kernel(const Tensor& a, const Tensor& b, std::string_view precision, bool conj_a,
                       bool conj_b, bool real_part) {
  const at::ScalarType dtype = common_dtype({"a", a}, {"b", b});
  find_precision(precision);
  check_shapes(a.dim() >= 2 && a.dim() <= 2 + kModeAxes && b.dim() == a.dim() &&
                   a.sym_size(1) == b.sym_size(0) &&
                   a.sym_sizes().slice(2) == b.sym_sizes().slice(2),
               "they must be (P, R, modes...) and (R, Q, modes...), with at most 4 mode axes",
               {"a", a}, {"b", b});
  Shape shape(b.sym_sizes().begin(), b.sym_sizes().end());
  shape[0] = a.sym_size(0);
  ModewiseCall call{
      a,         b,      new_tensor(a, shape, real_part ? c10::toRealValueType(dtype) : dtype),
      precision, conj_a, conj_b};
  if (a.is_meta() || call.out.numel() == 0) return call.out;
  if (a.size(1) == 0) return call.out.zero_();
  run_on_backend(call, call.out);
  return call.out;
}

}  // namespace cplx
