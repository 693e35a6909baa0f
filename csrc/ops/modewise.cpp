// The per-mode product, modewise_linear.
#include <ATen/ops/einsum.h>
#include <ATen/ops/real.h>

#include "../cpu/modewise/api.h"
#include "backend.h"

namespace cplx::modewise {

struct Call {
  Tensor a, b;
  const Tensor& out;
  std::string_view precision;
  bool conj_a, conj_b;

  template <typename Real>
  void on_simd() const {
    Modewise<Real> m{out.size(0),
                     out.size(1),
                     a.size(1),
                     {},
                     {view_along<Real>(a, kNoAxis, 0, 1, conj_a), {}},
                     {view_along<Real>(b, kNoAxis, 0, 1, conj_b), {}},
                     view_along<Real>(fresh_output(out), kNoAxis, 0, 1)};
    for (int64_t i = 0; i < kModeAxes; ++i) {
      const int64_t axis = out.dim() - kModeAxes + i;
      m.mode_sizes[i] = axis < 2 ? 1 : out.size(axis);
      m.a.mode_strides[i] = axis < 2 ? 0 : stride_in_reals(a, axis);
      m.b.mode_strides[i] = axis < 2 ? 0 : stride_in_reals(b, axis);
    }
    run(m, torch_threads());
  }

  bool on_triton() const { return launch("modewise", a, b, out, conj_a, conj_b, precision); }

  void on_torch() const {
    const Tensor sums =
        at::einsum("pr...,rq...->pq...", {complex_operand(a, conj_a), complex_operand(b, conj_b)});
    out.copy_(out.is_complex() ? sums : at::real(sums));
  }
};

// out[p, q, ...] = sum over r of op(a)[p, r, ...] op(b)[r, q, ...], or its real part.
Tensor kernel(const Tensor& a, const Tensor& b, std::string_view precision, bool conj_a,
              bool conj_b, bool real_part) {
  const at::ScalarType dtype = common_dtype({"a", a}, {"b", b});
  find_precision(precision);
  check_shapes(a.dim() >= 2 && a.dim() <= 2 + kModeAxes && b.dim() == a.dim() &&
                   a.sym_size(1) == b.sym_size(0) &&
                   a.sym_sizes().slice(2) == b.sym_sizes().slice(2),
               "they must be (P, R, modes...) and (R, Q, modes...), with at most 4 mode axes",
               {"a", a}, {"b", b});
  const Tensor out = new_tensor(a, joined({a.sym_size(0)}, b.sym_sizes().slice(1)),
                                real_part ? real_type(a) : dtype);
  if (a.is_meta() || out.numel() == 0) return out;
  if (a.size(1) == 0) return out.zero_();
  run_on_backend(Call{readable({"x", a}), readable({"weight", b}), out, precision, conj_a, conj_b},
                 out);
  return out;
}

struct ModewiseProduct : torch::autograd::Function<ModewiseProduct> {
  static Tensor forward(AutogradContext* ctx, const Tensor& a, const Tensor& b,
                        std::string_view precision, bool conj_a, bool conj_b, bool real_part) {
    ctx->save_for_backward({b.requires_grad() ? a : Tensor(), a.requires_grad() ? b : Tensor()});
    ctx->saved_data["precision"] = precision;
    ctx->saved_data["operands"] =
        Operands{{conj_a, conj_b}, {a.is_complex(), b.is_complex()}}.pack();
    return InnerOp<kernel>::call_below_autograd(a, b, precision, conj_a, conj_b, real_part);
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    const variable_list saved = ctx->get_saved_variables();
    const Operands operands = Operands::unpack(ctx->saved_data["operands"]);
    const std::string_view precision = ctx->saved_data["precision"].toStringView();
    Tensor grad = dense(grads[0]);
    if (!operands.complex[0] || !operands.complex[1]) grad = as_complex(grad);
    variable_list results(6);
    if (ctx->needs_input_grad(0)) {
      results[0] =
          InnerOp<kernel>::call(grad, saved[1].transpose(0, 1), precision, operands.conjugate[0],
                                operands.conjugate_other(), !operands.complex[0]);
    }
    if (ctx->needs_input_grad(1)) {
      results[1] = InnerOp<kernel>::call(saved[0].transpose(0, 1), grad, precision,
                                         operands.conjugate_other(), operands.conjugate[1],
                                         !operands.complex[1]);
    }
    return results;
  }
};

Tensor with_autograd(const Tensor& a, const Tensor& b, std::string_view precision, bool conj_a,
                     bool conj_b, bool real_part) {
  if (any_tracked(a, b)) return ModewiseProduct::apply(a, b, precision, conj_a, conj_b, real_part);
  return InnerOp<kernel>::call_below_autograd(a, b, precision, conj_a, conj_b, real_part);
}

Tensor modewise_linear(const Tensor& x, const Tensor& weight, OptionalName precision) {
  const auto multiply = [&](const Tensor& a, const Tensor& b) {
    return InnerOp<kernel>::call(a, b, resolve_precision(precision, x), false, false, false);
  };
  if (x.dim() <= 2 + kModeAxes) return multiply(x, weight);
  TORCH_CHECK(weight.dim() == x.dim() && x.sym_sizes().slice(2) == weight.sym_sizes().slice(2),
              "x and weight have different modes");
  return multiply(x.flatten(2), weight.flatten(2))
      .view_symint(joined({x.sym_size(0)}, weight.sym_sizes().slice(1)));
}

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  define_public(m,
                "modewise_linear(Tensor x, Tensor weight, str? precision=None, " CPLX_BUILD_ARGUMENT
                ") -> Tensor",
                modewise_linear);
  define_inner<kernel, with_autograd>(
      m,
      "_modewise(Tensor a, Tensor b, str precision, bool conj_a, bool conj_b, bool real_part) "
      "-> Tensor");
}

}  // namespace cplx::modewise
