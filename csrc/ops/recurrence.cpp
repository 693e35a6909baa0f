// The linear recurrence, on (groups, steps, channels). Each axis of `a` may have size 1 instead,
// and `initial` is (groups, 1, channels).
#include "../cpu/recurrence/api.h"
#include "elementwise.h"

namespace cplx::recurrence {

void check(const Tensor& a, const Tensor& x, const OptionalTensor& initial) {
  check_alike({"x", x}, {"x", x});
  check_alike({"x", x}, {"a", a});
  TORCH_CHECK(a.is_complex() && x.is_complex(), "a and x must be complex");
  bool fit = a.dim() == 3 && x.dim() == 3;
  for (int i = 0; fit && i < 3; ++i) fit = a.sym_size(i) == 1 || a.sym_size(i) == x.sym_size(i);
  check_shapes(fit, "x must be (groups, steps, channels), and a must broadcast to it", {"a", a},
               {"x", x});
  check_exactly({"x", x}, {"initial", initial.value_or(Tensor())},
                {x.sym_size(0), 1, x.sym_size(2)}, x.scalar_type());
}

// A tensor's steps in the order in which they are taken, from the one with that number.
template <typename Real>
ViewOf<Real> in_order(const Tensor& tensor, bool reverse, int64_t first = 0) {
  ViewOf<Real> view = matrices<Real>(tensor);
  if (!view.data) return view;
  if (tensor.size(0) == 1) view.group_stride = 0;
  if (tensor.size(1) == 1) view.row_stride = 0;
  if (tensor.size(2) == 1) view.col_stride = 0;
  if (reverse) view.data += (tensor.size(1) - 1) * view.row_stride, view.row_stride *= -1;
  view.data += first * view.row_stride;
  return view;
}

struct Call {
  Tensor a, x, initial, h;
  bool reverse;

  template <typename Real>
  void on_simd() const {
    run(Recurrence<Real>{h.size(0), h.size(1), h.size(2), in_order<Real>(a, reverse),
                         in_order<Real>(x, reverse), in_order<Real>(fresh_output(h), reverse),
                         in_order<Real>(initial, reverse)},
        torch_threads());
  }
  bool on_triton() const { return launch("recurrence", a, x, initial, h, reverse); }
  void on_torch() const { h.copy_(call_python<Tensor>("recurrence", a, x, initial, reverse)); }
};

Tensor kernel(const Tensor& a, const Tensor& x, const OptionalTensor& initial, bool reverse) {
  check(a, x, initial);
  const Tensor h = new_tensor(x, x.sym_sizes(), x.scalar_type());
  if (x.is_meta() || h.numel() == 0) return h;
  run_on_backend(Call{readable({"a", a}), readable({"x", x}),
                      readable({"initial", initial.value_or(Tensor())}), h, reverse},
                 h);
  return h;
}

// The gradient is the recurrence the other way: dx[t] = conj(a[t + 1]) dx[t + 1] + grad[t], from
// the last step's grad. The same pass finds da[t + 1] = dx[t + 1] conj(h[t]).
template <typename Real>
void pull_back(const Tensor& a, const Tensor& h, const Tensor& grad, const Tensor& dx,
               const Tensor& da, bool reverse) {
  const auto from = [&](const Tensor& t, int64_t first) {
    return in_order<Real>(t, !reverse, first);
  };
  Recurrence<Real> r{h.size(0),     h.size(1) - 1, h.size(2),    from(a, 0),
                     from(grad, 1), from(dx, 1),   from(grad, 0)};
  r.a.conjugate = true;
  if (da.defined()) r.partner = from(h, 1), r.products = from(da, 0), r.summed = da.size(1) == 1;
  run(r, torch_threads());
}

// (dx, da) on the CPU. da is empty unless asked for.
std::tuple<Tensor, Tensor> backward_kernel(const Tensor& a, const Tensor& h,
                                           const OptionalTensor& initial, const Tensor& grad,
                                           bool reverse, bool for_a) {
  check(a, h, initial);
  TORCH_CHECK(grad.defined() && (h.is_cpu() || h.is_meta()), "grad must be a tensor on the CPU");
  check_exactly({"h", h}, {"grad", grad}, h.sym_sizes(), h.scalar_type());
  const auto new_like = [&](Sizes shape) { return new_tensor(h, shape, h.scalar_type()); };
  const Tensor dx = new_like(h.sym_sizes()), da = new_like(for_a ? a.sym_sizes() : Sizes(Shape{0}));
  if (h.is_meta()) return {dx, da};
  if (h.numel() == 0) return {dx, da.zero_()};

  const int64_t groups = h.size(0), steps = h.size(1), channels = h.size(2);
  const int64_t first = reverse ? steps - 1 : 0, last = steps - 1 - first;
  const bool whole = a.size(0) == groups && a.size(2) == channels;
  Tensor each = !for_a ? Tensor() : whole ? da : new_like({groups, a.size(1), channels});
  const Tensor incoming = readable({"grad", grad});
  fresh_output(dx).narrow(1, last, 1).copy_(incoming.narrow(1, last, 1));
  const Tensor start =
      for_a ? fresh_output(each).narrow(1, a.size(1) > 1 ? first : 0, 1).zero_() : each;
  if (steps > 1) {
    (real_type(h) == at::kFloat
         ? pull_back<float>
         : pull_back<double>)(readable({"a", a}), readable({"h", h}), incoming, dx, each, reverse);
  }
  if (!for_a) return {dx, da};
  if (is_given(initial)) {
    start.addcmul_(dx.narrow(1, first, 1), readable({"initial", *initial}).conj_physical());
  }
  if (a.size(0) != groups) {
    const Tensor total = a.size(2) == channels ? da : new_like({1, a.size(1), channels});
    sum_rows(each.flatten(1), total.flatten());
    each = total;
  }
  if (a.size(2) != channels) sum_rows(each.flatten(0, 1).t(), da.flatten());
  return {dx, da};
}

struct Recur : torch::autograd::Function<Recur> {
  static Tensor forward(AutogradContext* ctx, const Tensor& a, const Tensor& x,
                        const OptionalTensor& initial, bool reverse) {
    const Tensor h = InnerOp<kernel>::call_below_autograd(a, x, initial, reverse);
    ctx->save_for_backward({a, h, initial.value_or(Tensor())});
    ctx->saved_data["reverse"] = reverse;
    return h;
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    const variable_list saved = ctx->get_saved_variables();
    const Tensor &a = saved[0], &h = saved[1], &initial = saved[2], grad = dense(grads[0]);
    const bool reverse = ctx->saved_data["reverse"].toBool(), for_a = ctx->needs_input_grad(0);
    Tensor dx, da;
    if (h.is_cpu() && !triton_takes_cpu && !at::GradMode::is_enabled()) {
      std::tie(dx, da) =
          InnerOp<backward_kernel>::call(a, h, if_defined(initial), grad, reverse, for_a);
    } else {
      const auto found = call_python<std::pair<Tensor, OptionalTensor>>(
          "recurrence_pull_back", a, h, initial, grad, reverse, for_a);
      dx = found.first, da = found.second.value_or(Tensor());
    }
    variable_list results{for_a ? da : Tensor(), dx, {}, {}};
    if (initial.defined() && ctx->needs_input_grad(2)) {
      const auto first = [&](const Tensor& t) {
        return t.select(1, reverse ? -1 : 0).unsqueeze(1);
      };
      results[2] = first(dx).mul(first(a).conj_physical());
    }
    return results;
  }
};

Tensor with_autograd(const Tensor& a, const Tensor& x, const OptionalTensor& initial,
                     bool reverse) {
  if (any_tracked(a, x, initial)) return Recur::apply(a, x, initial, reverse);
  return InnerOp<kernel>::call_below_autograd(a, x, initial, reverse);
}

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  define_public(
      m,
      "linear_recurrence(Tensor a, Tensor x, Tensor? initial, bool reverse, " CPLX_BUILD_ARGUMENT
      ") -> Tensor",
      InnerOp<kernel>::call);
  define_inner<kernel, with_autograd>(
      m, "_recurrence(Tensor a, Tensor x, Tensor? initial, bool reverse) -> Tensor");
  define_inner<backward_kernel>(m,
                                "_recurrence_backward(Tensor a, Tensor h, Tensor? initial, "
                                "Tensor grad, bool reverse, bool for_a) -> (Tensor, Tensor)");
}

}  // namespace cplx::recurrence
