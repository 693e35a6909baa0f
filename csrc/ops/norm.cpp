// Batch, group, layer and RMS normalisation of (N, C, ...). cplx_kernels/_ops/norm/definition.py
// has the same two functions in plain torch, and explains their arguments.
#include "../cpu/norm/api.h"
#include "epilogue.h"

namespace cplx::norm {

NormKind find_kind(std::string_view name) {
  if (name == "whiten") return NormKind::kWhiten;
  if (name == "split") return NormKind::kSplit;
  TORCH_CHECK_VALUE(name == "rms", "unknown kind '", name, "'; choose from whiten, split, rms");
  return NormKind::kRms;
}

template <typename T>
T* data_of(const Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(const_cast<void*>(tensor.const_data_ptr())) : nullptr;
}

Tensor packed(Named named, at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  return named.tensor.defined() ? readable(named).contiguous(format) : Tensor();
}

// What both directions are given.
struct Problem {
  Tensor x, moments, weight;
  Epilogue e;
  int64_t groups;
  std::string_view kind;
  double eps;
  at::MemoryFormat format = x.suggest_memory_format();

  Shape moments_shape() const { return {groups ? x.sym_size(0) * groups : x.sym_size(1), 3, 2}; }

  void check_like_moments(Named named) const {
    const Tensor& t = named.tensor;
    TORCH_CHECK(!t.defined() || (t.scalar_type() == at::kDouble && t.device() == x.device() &&
                                 t.sym_sizes() == Sizes(moments_shape())),
                named.name, " must be float64, on x's device, and (sets, 3, 2)");
  }

  void check() const {
    check_alike({"x", x}, {"x", x});
    find_kind(kind);
    TORCH_CHECK(x.is_complex() && x.dim() >= 2, "x must be complex, and (N, C, ...)");
    const c10::SymInt channels = x.sym_size(1);
    TORCH_CHECK(groups == 0 || (groups > 0 && channels % groups == 0),
                "groups must be 0 or divide the channels");
    check_exactly({"x", x}, {"weight", weight}, {channels, 2, 2}, real_type(x));
    e.check({"x", x}, {channels});
    check_like_moments({"moments", moments});
  }

  Tensor new_result(at::ScalarType dtype) const {
    return at::empty_symint(x.sym_sizes(), x.options().dtype(dtype), format);
  }

  // As the back ends read it.
  Problem dense() const {
    Epilogue epilogue = e.readable();
    epilogue.bias = packed({"bias", epilogue.bias});
    return {packed({"x", x}, format),
            packed({"moments", moments}),
            packed({"weight", weight}),
            epilogue,
            groups,
            kind,
            eps,
            format};
  }

  template <typename Real>
  Norm<Real> on_simd() const {
    return {x.size(0),
            x.size(1),
            x.numel() / x.size(0) / x.size(1),
            groups,
            format != at::MemoryFormat::Contiguous && x.size(1) > 1,
            find_kind(kind),
            eps,
            data_of<Real>(x),
            data_of<double>(moments),
            data_of<Real>(weight),
            data_of<Real>(e.bias),
            e.activation_on_simd<Real>(),
            e.activation.real_valued};
  }

  // Calls a function of definition.py, which returns tensors or None.
  std::vector<OptionalTensor> in_torch(const char* function, const auto&... more) const {
    return call_python<std::vector<OptionalTensor>>(function, x, moments, weight, e.bias,
                                                    e.activation.name, e.constants.vec(),
                                                    e.parameter, groups, kind, eps, more...);
  }

  bool on_triton(const char* launcher, const auto&... more) const {
    return launch(launcher, x, moments, weight, e.bias, e.activation.name, e.constants.vec(),
                  e.parameter, groups, kind, eps, more...);
  }
};

void copy_results(const std::vector<OptionalTensor>& results, const variable_list& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].defined()) outputs[i].copy_(*results[i]);
  }
}

struct ForwardCall {
  Problem p;
  bool measure;
  Tensor y;

  template <typename Real>
  void on_simd() const {
    run(NormForward<Real>{p.on_simd<Real>(), measure, data_of<Real>(fresh_output(y))},
        torch_threads());
  }
  bool on_triton() const { return p.on_triton("normalize", measure, y); }
  void on_torch() {
    const Tensor measured = measure ? std::exchange(p.moments, Tensor()) : Tensor();
    copy_results(p.in_torch("normalize"), {y, measured});
  }
};

struct BackwardCall {
  Problem p;
  Tensor grad, averages, dx, dweight, dbias, dparameter;

  template <typename Real>
  void on_simd() const {
    run(NormBackward<Real>{p.on_simd<Real>(), p.e.activation.saves == Saves::kOutput,
                           data_of<Real>(grad), data_of<double>(averages),
                           data_of<Real>(fresh_output(dx)), data_of<Real>(dweight),
                           data_of<Real>(dbias), repeated_rows<Real>(dparameter)},
        torch_threads());
  }
  bool on_triton() const {
    return p.on_triton("normalize_backward", grad, averages, dx, dweight, dbias, dparameter);
  }
  void on_torch() const {
    copy_results(p.in_torch("norm_pull_back", grad, averages), {dx, dweight, dbias, dparameter});
  }
};

// (y, x's moments). y is empty unless asked for, and the moments are empty if they were given.
std::tuple<Tensor, Tensor> kernel(const Tensor& x, const OptionalTensor& moments,
                                  const OptionalTensor& weight, const OptionalTensor& bias,
                                  std::string_view activation, Constants constants,
                                  const OptionalTensor& parameter, int64_t groups,
                                  std::string_view kind, double eps, bool for_output) {
  const Epilogue e(bias, parameter, activation, constants);
  Problem p{x, moments.value_or(Tensor()), weight.value_or(Tensor()), e, groups, kind, eps};
  p.check();
  const bool measure = !is_given(moments);
  if (measure) p.moments = new_tensor(x, p.moments_shape(), at::kDouble);
  const Tensor y = for_output ? p.new_result(e.result_type(x)) : Tensor();
  if (!x.is_meta() && x.numel() > 0) {
    run_on_backend(ForwardCall{p.dense(), measure, y}, x);
  } else if (!x.is_meta() && measure) {
    p.moments.zero_();
  }
  return {or_empty(y, x, e.result_type(x)), measure ? p.moments : new_tensor(x, {0}, at::kDouble)};
}

// (dx, dweight, dbias, dparameter). dx is empty unless asked for, as is an absent parameter's.
std::tuple<Tensor, Tensor, Tensor, Tensor> backward_kernel(
    const Tensor& x, const Tensor& moments, const OptionalTensor& weight,
    const OptionalTensor& bias, std::string_view activation, Constants constants,
    const OptionalTensor& parameter, int64_t groups, std::string_view kind, double eps,
    const Tensor& grad, const OptionalTensor& given_averages, bool for_input) {
  const Epilogue e(bias, parameter, activation, constants);
  const Problem p{x, moments, weight.value_or(Tensor()), e, groups, kind, eps};
  const Tensor averages = given_averages.value_or(Tensor());
  p.check();
  p.check_like_moments({"averages", averages});
  TORCH_CHECK_TYPE(moments.defined() && grad.defined(), "moments and grad must be tensors");
  check_exactly({"x", x}, {"grad", grad}, x.sym_sizes(), e.result_type(x));
  const c10::SymInt channels = x.sym_size(1);
  const Tensor dx = for_input ? p.new_result(x.scalar_type()) : Tensor();
  const Tensor dweight = new_tensor(x, {channels, 2, 2}, real_type(x));
  const Tensor dbias = new_tensor(x, {channels}, x.scalar_type());
  const Tensor dparameter =
      new_tensor(x, {is_given(parameter) ? channels : 0}, e.parameter_type(x));
  if (!x.is_meta() && x.numel() > 0) {
    run_on_backend(
        BackwardCall{p.dense(), packed({"grad", grad}, p.format), packed({"averages", averages}),
                     dx, dweight, dbias, is_given(parameter) ? dparameter : Tensor()},
        x);
  } else if (!x.is_meta()) {
    for (const Tensor& sums : {dweight, dbias, dparameter}) sums.zero_();
  }
  return {or_empty(dx, x, x.scalar_type()), dweight, dbias, dparameter};
}

// Saves the input and its moments alone: backward works the activation's argument out again.
struct Normalize : torch::autograd::Function<Normalize> {
  static variable_list forward(AutogradContext* ctx, const Tensor& x, const OptionalTensor& given,
                               const OptionalTensor& weight, const OptionalTensor& bias,
                               std::string_view activation, Constants constants,
                               const OptionalTensor& parameter, int64_t groups,
                               std::string_view kind, double eps) {
    const auto [y, measured] = InnerOp<kernel>::call_below_autograd(
        x, given, weight, bias, activation, constants, parameter, groups, kind, eps, true);
    ctx->save_for_backward({x, is_given(given) ? *given : measured, weight.value_or(Tensor()),
                            bias.value_or(Tensor()), parameter.value_or(Tensor())});
    ctx->saved_data["call"] = c10::ivalue::Tuple::create(
        {activation, as_tuple(constants), groups, kind, eps, is_given(given)});
    ctx->mark_non_differentiable({measured});
    ctx->set_materialize_grads(false);
    return {y, measured};
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    variable_list results(10);
    if (!grads[0].defined()) return results;
    const variable_list saved = ctx->get_saved_variables();
    const auto& call = ctx->saved_data["call"].toTupleRef().elements();
    const std::vector<double> constants = from_tuple<double>(call[1]);
    const Epilogue e(saved[3], saved[4], call[0].toStringView(), constants);
    Problem p{saved[0],          saved[1], saved[2], e, call[2].toInt(), call[3].toStringView(),
              call[4].toDouble()};
    const bool fixed = call[5].toBool();
    const Tensor grad = dense(grads[0]);
    const Tensor averages = fixed ? p.moments.new_zeros_symint(p.moments.sym_sizes()) : Tensor();
    std::vector<OptionalTensor> found;
    if (at::GradMode::is_enabled()) {
      // The kernels have no derivative of their own. This one also runs through the moments.
      if (!fixed) p.moments = Tensor();
      found = p.in_torch("norm_pull_back", grad, averages);
    } else {
      const auto [dx, dweight, dbias, dparameter] = InnerOp<backward_kernel>::call(
          p.x, p.moments, if_defined(p.weight), if_defined(e.bias), e.activation.name, constants,
          if_defined(e.parameter), p.groups, p.kind, p.eps, grad, if_defined(averages),
          ctx->needs_input_grad(0));
      found = {dx, dweight, dbias, dparameter};
    }
    if (ctx->needs_input_grad(0)) results[0] = *found[0];
    if (p.weight.defined()) results[2] = *found[1];
    if (e.bias.defined()) results[3] = *found[2];
    if (e.parameter.defined()) results[6] = *found[3];
    return results;
  }
};

std::tuple<Tensor, Tensor> with_autograd(const Tensor& x, const OptionalTensor& moments,
                                         const OptionalTensor& weight, const OptionalTensor& bias,
                                         std::string_view activation, Constants constants,
                                         const OptionalTensor& parameter, int64_t groups,
                                         std::string_view kind, double eps, bool for_output) {
  TORCH_CHECK(!any_tracked(moments), "the moments get no gradient, so they must not require one");
  if (!for_output || !any_tracked(x, weight, bias, parameter)) {
    return InnerOp<kernel>::call_below_autograd(x, moments, weight, bias, activation, constants,
                                                parameter, groups, kind, eps, for_output);
  }
  const variable_list outputs = Normalize::apply(x, moments, weight, bias, activation, constants,
                                                 parameter, groups, kind, eps);
  return {outputs[0], outputs[1]};
}

std::tuple<Tensor, Tensor> normalize(const Tensor& x, const OptionalTensor& moments,
                                     const OptionalTensor& weight, const OptionalTensor& bias,
                                     std::string_view activation, Constants constants,
                                     const OptionalTensor& parameter, int64_t groups,
                                     std::string_view kind, double eps) {
  Epilogue e(bias, parameter, activation, constants);
  e.conform({"x", x}, {x.sym_size(1)});
  // A copy that is made here serves backward too.
  return InnerOp<kernel>::call(x.contiguous(x.suggest_memory_format()), moments, weight,
                               if_defined(e.bias), activation, constants, if_defined(e.parameter),
                               groups, kind, eps, true);
}

#define CPLX_NORM_ARGUMENTS                                                              \
  "Tensor? weight, Tensor? bias, str activation, float[] constants, Tensor? parameter, " \
  "int groups, str kind, float eps, "

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  define_public(m,
                "normalize(Tensor x, Tensor? moments, " CPLX_NORM_ARGUMENTS CPLX_BUILD_ARGUMENT
                ") -> (Tensor, Tensor)",
                normalize);
  define_inner<kernel, with_autograd>(m,
                                      "_normalize(Tensor x, Tensor? moments, " CPLX_NORM_ARGUMENTS
                                      "bool for_output) -> (Tensor, Tensor)");
  define_inner<backward_kernel>(
      m, "_normalize_backward(Tensor x, Tensor moments, " CPLX_NORM_ARGUMENTS
         "Tensor grad, Tensor? averages, bool for_input) -> (Tensor, Tensor, Tensor, Tensor)");
}

}  // namespace cplx::norm
