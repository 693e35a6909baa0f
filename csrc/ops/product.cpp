// The matrix products: linear, grouped_linear and matmul, which all come down to one inner op.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/mm.h>

#include "../cpu/product/api.h"
#include "epilogue_autograd.h"

namespace cplx::product {

struct Call {
  Tensor x, w;
  Epilogue e;
  const Tensor &y, &z;
  std::string_view precision;
  bool conj_x, conj_w;

  template <typename Real>
  void on_simd() const {
    run(ProductOf<Real>{groups(y), y.size(-2), y.size(-1), x.size(-1), matrices<Real>(x, conj_x),
                        matrices<Real>(w, conj_w), e.on_simd<Real>(y, z), e.takes_real_part(),
                        find_precision(precision)},
        torch_threads());
  }

  bool on_triton() const {
    return launch("product", x, w, e.bias, e.parameter, y, z, e.activation.name, e.constants.vec(),
                  settled(precision), conj_x, conj_w);
  }

  void on_torch() const {
    const Tensor a = complex_operand(x, conj_x), b = complex_operand(w.mT(), conj_w);
    const bool plain = e.activation.formula == kIdentity;
    Tensor sums = z.defined() ? z : plain ? y : new_tensor(y, y.sym_sizes(), a.scalar_type());
    if (e.bias.defined()) {
      a.dim() == 2 ? at::addmm_out(sums, e.bias, a, b)
                   : at::baddbmm_out(sums, as_row(e.bias), a, b);
    } else {
      a.dim() == 2 ? at::mm_out(sums, a, b) : at::bmm_out(sums, a, b);
    }
    if (!sums.is_same(y)) y.copy_(e.activate_in_torch(sums, as_row(e.parameter)));
  }
};

// (y, z) with z = op(x) op(w)^T + bias and y = activation(z), where op conjugates if asked. The
// operands are (M, K) and (N, K), or (G, M, K) and (G, N, K); bias and parameter are (N) or (G, N).
// With `rows_outer`, a (G, M, N) result lies in memory as (M, G, N). z is empty unless kept.
std::tuple<Tensor, Tensor> kernel(const Tensor& x, const Tensor& w, const OptionalTensor& bias,
                                  const OptionalTensor& parameter, std::string_view activation,
                                  Constants constants, std::string_view precision, bool conj_x,
                                  bool conj_w, bool rows_outer, bool keep_z) {
  const at::ScalarType dtype = common_dtype({"x", x}, {"w", w});
  const Epilogue e(bias, parameter, activation, constants);
  find_precision(precision);
  check_shapes(x.dim() == w.dim() &&
                   (x.dim() == 2 || (x.dim() == 3 && x.sym_size(0) == w.sym_size(0))) &&
                   x.sym_size(-1) == w.sym_size(-1),
               "they must be (M, K) and (N, K), or (G, M, K) and (G, N, K)", {"x", x}, {"w", w});
  Shape shape(x.sym_sizes().begin(), x.sym_sizes().end());
  shape.back() = w.sym_size(-2);
  e.check({"x", x}, row_shape(shape), keep_z);

  const Tensor y = new_matrices(x, shape, e.result_type(x), rows_outer);
  const Tensor z = keep_z ? new_matrices(x, shape, dtype, rows_outer) : Tensor();
  if (!x.is_meta() && y.numel() > 0) {
    run_on_backend(Call{readable({"x", x}), readable({"weight", w}), e.readable(), y, z, precision,
                        conj_x, conj_w},
                   y);
  }
  return {y, or_empty(z, x, dtype)};
}

bool is_by_columns(const Tensor& matrices) {
  return matrices.sym_stride(-2).maybe_as_int() == 1 && matrices.sym_stride(-1).maybe_as_int() != 1;
}

// Each backward product is the forward op again, with operands transposed by their strides and
// conjugated by flags, so gradients of every order run on the same kernels.
struct FusedProduct : torch::autograd::Function<FusedProduct> {
  static variable_list forward(AutogradContext* ctx, const Tensor& x, const Tensor& w,
                               const OptionalTensor& bias, const OptionalTensor& parameter,
                               std::string_view activation, Constants constants,
                               std::string_view precision, bool conj_x, bool conj_w,
                               bool rows_outer, bool keep_z) {
    const Epilogue e(bias, parameter, activation, constants);
    keep_z = keep_z || e.activation.saves == Saves::kInput;
    const auto [y, z] =
        InnerOp<kernel>::call_below_autograd(x, w, bias, parameter, activation, constants,
                                             precision, conj_x, conj_w, rows_outer, keep_z);
    ctx->saved_data["call"] = c10::ivalue::Tuple::create(
        precision, Operands{{conj_x, conj_w}, {x.is_complex(), w.is_complex()}}.pack(), rows_outer,
        is_by_columns(w));
    return save_with_epilogue(
        ctx, {w.requires_grad() ? x : Tensor(), x.requires_grad() ? w : Tensor()}, e, y, z, keep_z);
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    const variable_list saved = ctx->get_saved_variables();
    const auto& call = ctx->saved_data["call"].toTupleRef().elements();
    const Operands operands = Operands::unpack(call[1]);
    const bool rows_outer = call[2].toBool();
    const auto [dz, dbias, dparameter] =
        through_epilogue(ctx, saved, grads, 2, {.rows_outer = rows_outer});

    variable_list results(11);
    if (!dz.defined()) return results;
    // The gradient of a transposed w, such as matmul's b, is laid out as that is.
    const auto gradient = [&](int of, const Tensor& incoming, const Tensor& other, bool layout,
                              bool by_columns) {
      Tensor a = other.is_complex() ? incoming : as_complex(incoming), b = other.mT();
      bool conj_a = operands.conjugate[of], conj_b = operands.conjugate_other();
      if (by_columns) std::swap(a, b), std::swap(conj_a, conj_b);
      const Tensor result = std::get<0>(
          InnerOp<kernel>::call(a, b, {}, {}, operands.complex[of] ? "identity" : "real", {},
                                call[0].toStringView(), conj_a, conj_b, layout, false));
      return by_columns ? result.mT() : result;
    };
    if (ctx->needs_input_grad(0)) results[0] = gradient(0, dz, saved[1], rows_outer, false);
    if (ctx->needs_input_grad(1))
      results[1] = gradient(1, dz.mT(), saved[0], false, call[3].toBool());
    results[2] = dbias, results[3] = dparameter;
    return results;
  }
};

// Whether z is needed is decided here, call by call, so that inference never writes it and a
// program that was traced without gradients can still be trained.
std::tuple<Tensor, Tensor> with_autograd(const Tensor& x, const Tensor& w,
                                         const OptionalTensor& bias,
                                         const OptionalTensor& parameter,
                                         std::string_view activation, Constants constants,
                                         std::string_view precision, bool conj_x, bool conj_w,
                                         bool rows_outer, bool keep_z) {
  if (!any_tracked(x, w, bias, parameter)) {
    return InnerOp<kernel>::call_below_autograd(x, w, bias, parameter, activation, constants,
                                                precision, conj_x, conj_w, rows_outer, keep_z);
  }
  return y_and_z(FusedProduct::apply(x, w, bias, parameter, activation, constants, precision,
                                     conj_x, conj_w, rows_outer, keep_z),
                 keep_z);
}

// The public ops reshape in differentiable steps, so autograd undoes their broadcasting. What does
// not fit is caught by those steps or by the inner op.

Sizes all_but_last(const Tensor& tensor, int64_t count) {
  return tensor.sym_sizes().slice(0, std::max<int64_t>(tensor.dim() - count, 0));
}

Tensor multiply(const Tensor& x, const Tensor& w, Epilogue e, OptionalName precision,
                bool rows_outer = false) {
  e.conform({"x", x}, all_but_last(w, 1));
  return std::get<0>(InnerOp<kernel>::call(
      x, w, if_defined(e.bias), if_defined(e.parameter), e.activation.name, e.constants,
      resolve_precision(precision, x), false, false, rows_outer, false));
}

// All of x's leading axes are rows of one product.
Tensor linear(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
              std::string_view activation, Constants constants, const OptionalTensor& parameter,
              OptionalName precision) {
  check_alike({"x", x}, {"x", x});
  const Epilogue e(bias, parameter, activation, constants);
  if (x.dim() == 2) return multiply(x, weight, e, precision);
  const Sizes leading = all_but_last(x, 1);
  const Tensor rows = x.reshape_symint({count_of(leading), x.sym_size(-1)});
  return multiply(rows, weight, e, precision).view_symint(joined(leading, {weight.sym_size(0)}));
}

Tensor grouped_linear(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                      std::string_view activation, Constants constants,
                      const OptionalTensor& parameter, OptionalName precision) {
  const Sizes leading = all_but_last(x, 2);
  const Tensor rows = x.reshape_symint({count_of(leading), x.sym_size(-2), x.sym_size(-1)});
  return multiply(rows.transpose(0, 1), weight, {bias, parameter, activation, constants}, precision,
                  /*rows_outer=*/true)
      .transpose(0, 1)
      .view_symint(joined(leading, all_but_last(weight, 1)));
}

Tensor matmul(const Tensor& a, const Tensor& b, const OptionalTensor& bias,
              std::string_view activation, Constants constants, const OptionalTensor& parameter,
              OptionalName precision) {
  const Tensor x = a.dim() > 1 ? a : a.unsqueeze(0), w = b.dim() > 1 ? b.mT() : b.unsqueeze(0);
  const Shape batch = at::infer_size_symdimvector(all_but_last(x, 2), all_but_last(w, 2));
  const c10::SymInt m = x.sym_size(-2), n = w.sym_size(-2);
  const Shape shape = joined(batch, {m, n});
  TORCH_CHECK(
      !is_given(bias) || (bias->sym_size(-1) == n &&
                          at::is_expandable_to(bias->sym_sizes(), Sizes(joined(batch, {1, n})))),
      "the bias does not fit the product");

  Tensor y;
  if (w.dim() == 2 && (!is_given(bias) || bias->sym_numel() == n)) {
    y = linear(x, w, is_given(bias) ? bias->reshape_symint({n}) : bias, activation, constants,
               parameter, precision);
  } else {
    const auto stacked = [&](const Tensor& t, const c10::SymInt& rows) {
      return t.expand_symint(joined(batch, {rows, t.sym_size(-1)}))
          .reshape_symint({count_of(batch), rows, t.sym_size(-1)});
    };
    const OptionalTensor biases = is_given(bias) ? stacked(*bias, 1).squeeze(1) : bias;
    y = multiply(stacked(x, m), stacked(w, n), {biases, parameter, activation, constants},
                 precision)
            .view_symint(shape);
  }
  if (a.dim() == 1) y = y.squeeze(-2);
  return b.dim() == 1 ? y.squeeze(-1) : y;
}

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  const std::string rest =
      "Tensor? bias=None, str activation=\"identity\", float[] constants=[], "
      "Tensor? parameter=None, str? precision=None, " CPLX_BUILD_ARGUMENT ") -> Tensor";
  define_public(m, "linear(Tensor x, Tensor weight, " + rest, linear);
  define_public(m, "grouped_linear(Tensor x, Tensor weight, " + rest, grouped_linear);
  define_public(m, "matmul(Tensor a, Tensor b, " + rest, matmul);
  define_inner<kernel, with_autograd>(
      m,
      "_product(Tensor x, Tensor w, Tensor? bias, Tensor? parameter, str activation, "
      "float[] constants, str precision, bool conj_x, bool conj_w, bool rows_outer, bool keep_z) "
      "-> (Tensor, Tensor)");
}

}  // namespace cplx::product
