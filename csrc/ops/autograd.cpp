// The autograd functions. Each backward product is the forward op again, with operands transposed
// by their strides and conjugated by flags, so gradients of every order run on the same kernels.
#include <torch/csrc/autograd/custom_function.h>

#include "backends.h"

namespace cplx {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// A tensor with a tangent counts, so that Function::apply refuses it rather than it be dropped.
bool is_tracked(const Tensor& tensor) {
  return tensor.defined() && ((at::GradMode::is_enabled() && tensor.requires_grad()) ||
                              tensor._fw_grad(/*level=*/0).defined());
}

bool is_tracked(const OptionalTensor& tensor) { return tensor && is_tracked(*tensor); }

// What backward knows of a product's two operands, whether or not it has saved them.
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

// Compiled autograd hashes what a function saves, and cannot hash a list.
c10::IValue as_tuple(Constants constants) {
  return c10::ivalue::Tuple::create(std::vector<c10::IValue>(constants.begin(), constants.end()));
}

std::vector<double> from_tuple(const c10::IValue& tuple) {
  std::vector<double> constants;
  for (const c10::IValue& item : tuple.toTupleRef().elements())
    constants.push_back(item.toDouble());
  return constants;
}

Tensor as_complex(const Tensor& tensor) {
  return tensor.is_complex() ? tensor : tensor.to(c10::toComplexType(tensor.scalar_type()));
}

struct ActivationGradients {
  Tensor dz, dbias, dparameter;
};

// The fused pass has no derivative of its own, so it serves only when none will be taken.
ActivationGradients through_activation(const Tensor& grad, const Tensor& saved,
                                       const Tensor& parameter, const ActivationInfo& activation,
                                       Constants constants, bool rows_outer, bool for_bias,
                                       bool for_parameter) {
  if (!grad.defined() || activation.saves == Saves::kNothing) return {grad, {}, {}};
  if (at::GradMode::is_enabled()) {
    const auto [dz, dparameter] = pull_back(grad, saved, activation, constants, as_row(parameter));
    return {dz, {}, for_parameter ? dparameter->sum(-2) : Tensor()};
  }
  const auto [dz, dbias, dparameter] =
      activation_backward_op().call(grad, saved, if_defined(parameter), activation.name, constants,
                                    rows_outer, for_bias, for_parameter);
  return {dz, for_bias ? dbias : Tensor(), for_parameter ? dparameter : Tensor()};
}

// z is an output, not a hidden intermediate, so that second derivatives flow back through it.
struct FusedProduct : torch::autograd::Function<FusedProduct> {
  static variable_list forward(AutogradContext* ctx, const Tensor& x, const Tensor& w,
                               const OptionalTensor& bias, const OptionalTensor& parameter,
                               std::string_view name, Constants constants,
                               std::string_view precision, bool conj_x, bool conj_w,
                               bool rows_outer, bool keep_z) {
    const Saves saves = find_activation(name).saves;
    keep_z = keep_z || saves == Saves::kPreActivation;
    const auto [y, z] = [&] {
      at::AutoDispatchBelowADInplaceOrView guard;
      return product_op().call(x, w, bias, parameter, name, constants, precision, conj_x, conj_w,
                               rows_outer, keep_z);
    }();
    ctx->save_for_backward({w.requires_grad() ? x : Tensor(), x.requires_grad() ? w : Tensor(),
                            parameter.value_or(Tensor()),
                            saves == Saves::kOutput    ? y
                            : saves == Saves::kNothing ? Tensor()
                                                       : z});
    ctx->saved_data["call"] = c10::ivalue::Tuple::create(
        {name, as_tuple(constants), precision,
         Operands{{conj_x, conj_w}, {x.is_complex(), w.is_complex()}}.pack(), rows_outer,
         is_given(bias)});
    ctx->set_materialize_grads(false);
    return keep_z ? variable_list{y, z} : variable_list{y};
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    const variable_list saved = ctx->get_saved_variables();
    const Tensor &x = saved[0], &w = saved[1], &parameter = saved[2];
    const auto& call = ctx->saved_data["call"].toTupleRef().elements();
    const ActivationInfo& activation = find_activation(call[0].toStringView());
    const Operands operands = Operands::unpack(call[3]);
    const bool rows_outer = call[4].toBool(), has_bias = call[5].toBool();
    // needs_input_grad counts only the tensors that were given.
    const bool for_bias = has_bias && ctx->needs_input_grad(2);
    const bool for_parameter = parameter.defined() && ctx->needs_input_grad(2 + has_bias);

    const Tensor grad_z = grads.size() > 1 ? grads[1] : Tensor();
    auto [dz, dbias, dparameter] =
        through_activation(grads[0], saved[3], parameter, activation, from_tuple(call[1]),
                           rows_outer, for_bias && !grad_z.defined(), for_parameter);
    if (grad_z.defined()) dz = dz.defined() ? dz.add(grad_z) : grad_z;

    variable_list results(11);
    if (!dz.defined()) return results;
    const auto gradient = [&](int of, const Tensor& incoming, const Tensor& other, bool layout) {
      return std::get<0>(product_op().call(
          other.is_complex() ? incoming : as_complex(incoming), other.mT(), {}, {},
          operands.complex[of] ? "identity" : "real", {}, call[2].toStringView(),
          operands.conjugate[of], operands.conjugate_other(), layout, false));
    };
    if (ctx->needs_input_grad(0)) results[0] = gradient(0, dz, w, rows_outer);
    if (ctx->needs_input_grad(1)) results[1] = gradient(1, dz.mT(), x, false);
    if (for_bias) results[2] = dbias.defined() ? dbias : as_complex(dz.sum(-2));
    results[3] = dparameter;
    return results;
  }
};

struct ModewiseProduct : torch::autograd::Function<ModewiseProduct> {
  static Tensor forward(AutogradContext* ctx, const Tensor& a, const Tensor& b,
                        std::string_view precision, bool conj_a, bool conj_b, bool real_part) {
    ctx->save_for_backward({b.requires_grad() ? a : Tensor(), a.requires_grad() ? b : Tensor()});
    ctx->saved_data["precision"] = precision;
    ctx->saved_data["operands"] =
        Operands{{conj_a, conj_b}, {a.is_complex(), b.is_complex()}}.pack();
    at::AutoDispatchBelowADInplaceOrView guard;
    return modewise_op().call(a, b, precision, conj_a, conj_b, real_part);
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    const variable_list saved = ctx->get_saved_variables();
    const Operands operands = Operands::unpack(ctx->saved_data["operands"]);
    const std::string_view precision = ctx->saved_data["precision"].toStringView();
    const Tensor grad =
        operands.complex[0] && operands.complex[1] ? grads[0] : as_complex(grads[0]);
    variable_list results(6);
    if (ctx->needs_input_grad(0)) {
      results[0] =
          modewise_op().call(grad, saved[1].transpose(0, 1), precision, operands.conjugate[0],
                             operands.conjugate_other(), !operands.complex[0]);
    }
    if (ctx->needs_input_grad(1)) {
      results[1] =
          modewise_op().call(saved[0].transpose(0, 1), grad, precision, operands.conjugate_other(),
                             operands.conjugate[1], !operands.complex[1]);
    }
    return results;
  }
};

}  // namespace

// Whether z is needed is decided here, call by call, so that inference never writes it and a
// program that was traced without gradients can still be trained.
std::tuple<Tensor, Tensor> product_autograd(const Tensor& x, const Tensor& w,
                                            const OptionalTensor& bias,
                                            const OptionalTensor& parameter,
                                            std::string_view activation, Constants constants,
                                            std::string_view precision, bool conj_x, bool conj_w,
                                            bool rows_outer, bool keep_z) {
  if (!is_tracked(x) && !is_tracked(w) && !is_tracked(bias) && !is_tracked(parameter)) {
    at::AutoDispatchBelowADInplaceOrView guard;
    return product_op().call(x, w, bias, parameter, activation, constants, precision, conj_x,
                             conj_w, rows_outer, keep_z);
  }
  const variable_list outputs = FusedProduct::apply(x, w, bias, parameter, activation, constants,
                                                    precision, conj_x, conj_w, rows_outer, keep_z);
  const auto z_options = x.options().dtype(c10::toComplexType(x.scalar_type()));
  return {outputs[0], keep_z ? outputs[1] : x.new_empty({0}, z_options)};
}

Tensor modewise_autograd(const Tensor& a, const Tensor& b, std::string_view precision, bool conj_a,
                         bool conj_b, bool real_part) {
  if (is_tracked(a) || is_tracked(b)) {
    return ModewiseProduct::apply(a, b, precision, conj_a, conj_b, real_part);
  }
  at::AutoDispatchBelowADInplaceOrView guard;
  return modewise_op().call(a, b, precision, conj_a, conj_b, real_part);
}

}  // namespace cplx
