// The public ops. They check what a user gave, and reshape it for an inner op in differentiable
// steps, so that autograd undoes the broadcasting.
#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>

#include "checks.h"

namespace cplx {
namespace {

using Sizes = c10::SymIntArrayRef;

c10::SymDimVector joined(Sizes first, Sizes second) {
  c10::SymDimVector sizes(first.begin(), first.end());
  sizes.append(second.begin(), second.end());
  return sizes;
}

Sizes all_but_last(const Tensor& tensor, int64_t count) {
  return tensor.sym_sizes().slice(0, std::max<int64_t>(tensor.dim() - count, 0));
}

c10::SymInt count_of(Sizes sizes) {
  c10::SymInt count = 1;
  for (const c10::SymInt& size : sizes) count *= size;
  return count;
}

bool can_broadcast(Sizes a, Sizes b) {
  for (auto i = a.rbegin(), j = b.rbegin(); i != a.rend() && j != b.rend(); ++i, ++j) {
    if (*i != 1 && *j != 1 && *i != *j) return false;
  }
  return true;
}

std::string_view resolve_precision(OptionalName precision, const Tensor& x) {
  if (precision) return *precision;
  const bool tf32 = x.is_cuda() && at::globalContext().float32Precision(at::Float32Backend::CUDA,
                                                                        at::Float32Op::MATMUL) ==
                                       at::Float32Precision::TF32;
  return tf32 ? "high" : "highest";
}

// What follows a product, as the user gave it.
struct Epilogue {
  std::string_view activation;
  Constants constants;
  const OptionalTensor& parameter;
  OptionalName precision;
};

Tensor fused_product(const Tensor& x, const Tensor& w, OptionalTensor bias, const Epilogue& e,
                     bool rows_outer = false) {
  const at::ScalarType dtype = c10::toComplexType(x.scalar_type());
  if (is_given(bias) && !bias->is_complex()) bias = bias->to(dtype);
  OptionalTensor parameter;
  if (is_given(e.parameter)) {
    check_parameter(*e.parameter, x, w.sym_size(-2));
    parameter = e.parameter->to(c10::toRealValueType(dtype));
    if (parameter->sym_sizes() != all_but_last(w, 1)) {
      parameter = parameter->expand_symint(all_but_last(w, 1));
    }
  }
  return std::get<0>(product_op().call(x, w, bias, parameter, e.activation, e.constants,
                                       resolve_precision(e.precision, x), false, false, rows_outer,
                                       false));
}

// All of x's leading axes are rows of one product.
Tensor dense_product(const Tensor& x, const Tensor& w, const OptionalTensor& bias,
                     const Epilogue& e) {
  if (x.dim() == 2) return fused_product(x, w, bias, e);
  const Sizes leading = all_but_last(x, 1);
  return fused_product(x.reshape_symint({count_of(leading), x.sym_size(-1)}), w, bias, e)
      .view_symint(joined(leading, {w.sym_size(0)}));
}

}  // namespace

Tensor linear(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
              std::string_view activation, Constants constants, const OptionalTensor& parameter,
              OptionalName precision, std::string_view) {
  common_dtype({"x", x}, {"weight", weight}, bias);
  check_shapes(x.dim() >= 1 && weight.dim() == 2 && x.sym_size(-1) == weight.sym_size(1),
               "they must be (..., in) and (out, in)", {"x", x}, {"weight", weight});
  if (is_given(bias)) {
    check_shapes(bias->sym_sizes() == all_but_last(weight, 1), "they must be (out,) and (out, in)",
                 {"bias", *bias}, {"weight", weight});
  }
  return dense_product(x, weight, bias, {activation, constants, parameter, precision});
}

Tensor grouped_linear(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                      std::string_view activation, Constants constants,
                      const OptionalTensor& parameter, OptionalName precision, std::string_view) {
  common_dtype({"x", x}, {"weight", weight}, bias);
  check_shapes(x.dim() >= 2 && weight.dim() == 3 && x.sym_size(-2) == weight.sym_size(0) &&
                   x.sym_size(-1) == weight.sym_size(2),
               "they must be (..., groups, in) and (groups, out, in)", {"x", x},
               {"weight", weight});
  if (is_given(bias)) {
    check_shapes(bias->sym_sizes() == all_but_last(weight, 1),
                 "they must be (groups, out) and (groups, out, in)", {"bias", *bias},
                 {"weight", weight});
  }
  const Sizes leading = all_but_last(x, 2);
  const Tensor rows = x.reshape_symint({count_of(leading), x.sym_size(-2), x.sym_size(-1)});
  return fused_product(rows.transpose(0, 1), weight, bias,
                       {activation, constants, parameter, precision}, /*rows_outer=*/true)
      .transpose(0, 1)
      .view_symint(joined(leading, all_but_last(weight, 1)));
}

Tensor matmul(const Tensor& a, const Tensor& b, const OptionalTensor& bias,
              std::string_view activation, Constants constants, const OptionalTensor& parameter,
              OptionalName precision, std::string_view) {
  common_dtype({"a", a}, {"b", b}, bias);
  check_shapes(a.dim() >= 1 && b.dim() >= 1 && a.sym_size(-1) == b.sym_size(b.dim() > 1 ? -2 : 0) &&
                   can_broadcast(all_but_last(a, 2), all_but_last(b, 2)),
               "they must be (..., M, K) and (..., K, N) and broadcast", {"a", a}, {"b", b});
  const Tensor x = a.dim() > 1 ? a : a.unsqueeze(0), w = b.dim() > 1 ? b.mT() : b.unsqueeze(0);
  const c10::SymDimVector batch =
      at::infer_size_symdimvector(all_but_last(x, 2), all_but_last(w, 2));
  const c10::SymInt m = x.sym_size(-2), n = w.sym_size(-2);
  const c10::SymDimVector shape = joined(batch, {m, n});
  if (is_given(bias)) {
    TORCH_CHECK(bias->dim() >= 1 && bias->sym_size(-1) == n &&
                    (bias->dim() == 1 || bias->sym_size(-2) == 1) &&
                    at::is_expandable_to(bias->sym_sizes(), Sizes(shape)),
                "bias has shape ", bias->sym_sizes(), " and product has shape ", Sizes(shape),
                ", but bias must be (N,) or (..., 1, N) and broadcast");
  }

  const Epilogue epilogue{activation, constants, parameter, precision};
  Tensor y;
  if (w.dim() == 2 && (!is_given(bias) || bias->sym_numel() == n)) {
    y = dense_product(x, w, is_given(bias) ? bias->reshape_symint({n}) : bias, epilogue);
  } else {
    const auto stacked = [&](const Tensor& t, const c10::SymInt& rows) {
      return t.expand_symint(joined(batch, {rows, t.sym_size(-1)}))
          .reshape_symint({count_of(batch), rows, t.sym_size(-1)});
    };
    y = fused_product(stacked(x, m), stacked(w, n),
                      is_given(bias) ? stacked(*bias, 1).squeeze(1) : bias, epilogue)
            .view_symint(shape);
  }
  if (a.dim() == 1) y = y.squeeze(-2);
  return b.dim() == 1 ? y.squeeze(-1) : y;
}

Tensor modewise_linear(const Tensor& x, const Tensor& weight, OptionalName precision,
                       std::string_view) {
  common_dtype({"x", x}, {"weight", weight});
  check_shapes(x.dim() >= 2 && weight.dim() >= 2 && x.sym_size(1) == weight.sym_size(0) &&
                   x.sym_sizes().slice(2) == weight.sym_sizes().slice(2),
               "they must be (batch, in, modes...) and (in, out, modes...)", {"x", x},
               {"weight", weight});
  const auto multiply = [&](const Tensor& a, const Tensor& b) {
    return modewise_op().call(a, b, resolve_precision(precision, x), false, false, false);
  };
  if (x.dim() <= 2 + kModeAxes) return multiply(x, weight);
  return multiply(x.flatten(2), weight.flatten(2))
      .view_symint(joined({x.sym_size(0)}, weight.sym_sizes().slice(1)));
}

}  // namespace cplx
