// Convolution and transposed convolution. csrc/cpu/conv/api.h names the three tensors; one inner op
// computes any of them from the other two, and so is its own gradient.
#include "../cpu/conv/api.h"
#include "elementwise.h"
#include "epilogue_autograd.h"

namespace cplx::conv {

using Ints = at::IntArrayRef;

constexpr std::string_view kRoles[] = {"wide", "weight", "narrow"};
// For each result, the roles of the operands a and b.
constexpr Role kOperands[3][2] = {{kNarrow, kWeight}, {kWide, kNarrow}, {kWide, kWeight}};

Role find_role(std::string_view name) {
  const auto found = std::ranges::find(kRoles, name);
  TORCH_CHECK_VALUE(found != std::end(kRoles), "result must be wide, weight or narrow");
  return Role(found - kRoles);
}

// `window` has the strides, then the paddings at the start of each axis, then the dilations.
void check_window(Ints window, int64_t groups, size_t axes) {
  TORCH_CHECK(axes >= 1 && axes <= kSpatialAxes && window.size() == 3 * axes,
              "there must be 1 to 3 spatial axes, each with a stride, a padding and a dilation");
  for (size_t i = 0; i < window.size(); ++i) {
    TORCH_CHECK(window[i] >= (i / axes != 1) && window[i] <= INT32_MAX,
                "strides and dilations must be positive and paddings at least 0, but are ", window);
  }
  TORCH_CHECK(groups >= 1 && groups <= INT32_MAX, "groups must be positive, but is ", groups);
}

at::MemoryFormat format_of(int64_t rank, bool channels_last) {
  if (!channels_last || rank == 3) return at::MemoryFormat::Contiguous;
  return rank == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::ChannelsLast3d;
}

// (batch, channels, pixels), dense along one of the last two. A copy, if no view is.
Tensor as_image(const Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const Tensor image = tensor.flatten(2);
  const auto dense = [&](int axis) { return image.size(axis) > 1 && image.stride(axis) == 1; };
  return dense(1) || dense(2) || image.size(2) == 1 ? image : image.contiguous();
}

struct Call {
  Tensor a, b;
  Epilogue e;
  const Tensor &y, &z;
  Role result;
  Ints window;
  int64_t groups;
  std::string_view precision;
  bool conj_a, conj_b;

  template <typename Real>
  void on_simd() const {
    Tensor tensors[3], held[2];
    tensors[result] = y;
    Convolution<Real> c{.result = result, .groups = groups};
    for (int i = 0; i < 2; ++i) {
      const Role role = kOperands[result][i];
      const Tensor& operand = tensors[role] = i ? b : a;
      held[i] = role == kWeight ? operand.contiguous() : as_image(operand);
      c.operands[role] = matrices<Real>(held[i], i ? conj_b : conj_a);
    }
    c.batch = tensors[kWide].size(0);
    c.wide_channels = tensors[kWeight].size(1),
    c.narrow_channels = tensors[kWeight].size(0) / groups;
    const int64_t axes = y.dim() - 2;
    for (int64_t i = 0; i < axes; ++i) {
      c.axes[kSpatialAxes - axes + i] = {tensors[kWide].size(2 + i),
                                         tensors[kWeight].size(2 + i),
                                         tensors[kNarrow].size(2 + i),
                                         window[i],
                                         window[axes + i],
                                         window[2 * axes + i]};
    }
    c.epilogue = e.on_simd<Real>(as_image(y), as_image(z));
    for (auto* features : {&c.epilogue.bias, &c.epilogue.activation.parameter}) {
      std::swap(features->row_stride, features->col_stride);
    }
    c.real_part = e.takes_real_part(), c.precision = find_precision(precision);
    run(c, torch_threads());
  }

  // One real convolution of the device's own library, then the epilogue as a pass.
  void on_torch() const {
    const Tensor sums = call_python<Tensor>("contract", kRoles[result], complex_or_real(a, conj_a),
                                            complex_or_real(b, conj_b), y.sizes().slice(2).vec(),
                                            window.vec(), groups, settled(precision));
    finish_along(1, sums, e, y, z);
  }

  bool on_triton() const { return on_torch(), true; }

  static Tensor complex_or_real(const Tensor& t, bool conjugate) {
    return conjugate ? t.conj_physical() : t;
  }
};

// (y, z), where z is `result` plus the bias, with `size` for its spatial axes, and y =
// activation(z). An operand is conjugated if its flag says so. z is empty unless kept.
std::tuple<Tensor, Tensor> kernel(const Tensor& a, const Tensor& b, const OptionalTensor& bias,
                                  const OptionalTensor& parameter, std::string_view activation,
                                  Constants constants, std::string_view result, Sizes size,
                                  Ints window, int64_t groups, std::string_view precision,
                                  bool conj_a, bool conj_b, bool channels_last, bool keep_z) {
  const at::ScalarType dtype = common_dtype({"a", a}, {"b", b});
  const Epilogue e(bias, parameter, activation, constants);
  const Role role = find_role(result);
  find_precision(precision);
  check_window(window, groups, size.size());
  const int64_t rank = size.size() + 2;
  check_shapes(a.dim() == rank && b.dim() == rank, "each must have two axes more than size",
               {"a", a}, {"b", b});
  const c10::SymInt channels = a.sym_size(1), rows = b.sym_size(0), columns = b.sym_size(1);
  const bool fit =
      role == kWeight ? a.sym_size(0) == rows && channels % groups == 0 && columns % groups == 0
                      : rows % groups == 0 && channels == (role == kWide ? rows : columns * groups);
  check_shapes(fit, "their batches, channels and groups do not fit", {"a", a}, {"b", b});
  const Shape shape = role == kWeight
                          ? joined({columns, channels / groups}, size)
                          : joined({a.sym_size(0), role == kWide ? columns * groups : rows}, size);
  e.check({"a", a}, {shape[1]}, keep_z);
  TORCH_CHECK(
      role != kWeight || (!is_given(bias) && e.activation.saves == Saves::kNothing && !keep_z),
      "a weight ends in no epilogue");

  const auto new_result = [&](at::ScalarType type) {
    return at::empty_symint(shape, a.options().dtype(type),
                            format_of(rank, channels_last && role != kWeight));
  };
  const Tensor y = new_result(e.result_type(a)), z = keep_z ? new_result(dtype) : Tensor();
  if (!a.is_meta() && y.numel() > 0) {
    if (a.numel() == 0 || b.numel() == 0) {
      finish_along(1, new_result(dtype).zero_(), e.readable(), y, z);
    } else {
      run_on_backend(Call{readable({"x", a}), readable({"weight", b}), e.readable(), y, z, role,
                          window, groups, precision, conj_a, conj_b},
                     y);
    }
  }
  return {y, or_empty(z, a, dtype)};
}

struct FusedConvolution : torch::autograd::Function<FusedConvolution> {
  static variable_list forward(AutogradContext* ctx, const Tensor& a, const Tensor& b,
                               const OptionalTensor& bias, const OptionalTensor& parameter,
                               std::string_view activation, Constants constants,
                               std::string_view result, Sizes size, Ints window, int64_t groups,
                               std::string_view precision, bool conj_a, bool conj_b,
                               bool channels_last, bool keep_z) {
    const Epilogue e(bias, parameter, activation, constants);
    keep_z = keep_z || e.activation.saves == Saves::kInput;
    const auto [y, z] = InnerOp<kernel>::call_below_autograd(
        a, b, bias, parameter, activation, constants, result, size, window, groups, precision,
        conj_a, conj_b, channels_last, keep_z);
    ctx->saved_data["call"] = c10::ivalue::Tuple::create(std::vector<c10::IValue>{
        result, as_tuple(window), groups, precision, channels_last,
        Operands{{conj_a, conj_b}, {a.is_complex(), b.is_complex()}}.pack()});
    ctx->saved_data["sizes"] =
        as_tuple<c10::SymInt>(joined(a.sym_sizes().slice(2), b.sym_sizes().slice(2)));
    return save_with_epilogue(
        ctx, {b.requires_grad() ? a : Tensor(), a.requires_grad() ? b : Tensor()}, e, y, z, keep_z);
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    const variable_list saved = ctx->get_saved_variables();
    const auto& call = ctx->saved_data["call"].toTupleRef().elements();
    const Role result = find_role(call[0].toStringView());
    const Operands operands = Operands::unpack(call[5]);
    const std::vector<c10::SymInt> sizes = from_tuple<c10::SymInt>(ctx->saved_data["sizes"]);
    const auto [dz, dbias, dparameter] = through_epilogue(ctx, saved, grads, 2, {1});

    variable_list results(15);
    if (!dz.defined()) return results;
    for (int i = 0; i < 2; ++i) {
      if (!ctx->needs_input_grad(i)) continue;
      const Role role = kOperands[result][i];
      const Tensor& other = saved[1 - i];
      std::pair<Tensor, bool> first{other.is_complex() ? dz : as_complex(dz),
                                    operands.conjugate[i]};
      std::pair<Tensor, bool> second{other, operands.conjugate_other()};
      if (kOperands[role][0] != result) std::swap(first, second);
      results[i] = std::get<0>(InnerOp<kernel>::call(
          first.first, second.first, {}, {}, operands.complex[i] ? "identity" : "real", {},
          kRoles[role], Sizes(sizes).slice(i * sizes.size() / 2, sizes.size() / 2),
          from_tuple<int64_t>(call[1]), call[2].toInt(), call[3].toStringView(), first.second,
          second.second, call[4].toBool(), false));
    }
    results[2] = dbias, results[3] = dparameter;
    return results;
  }
};

std::tuple<Tensor, Tensor> with_autograd(const Tensor& a, const Tensor& b,
                                         const OptionalTensor& bias,
                                         const OptionalTensor& parameter,
                                         std::string_view activation, Constants constants,
                                         std::string_view result, Sizes size, Ints window,
                                         int64_t groups, std::string_view precision, bool conj_a,
                                         bool conj_b, bool channels_last, bool keep_z) {
  if (!any_tracked(a, b, bias, parameter)) {
    return InnerOp<kernel>::call_below_autograd(a, b, bias, parameter, activation, constants,
                                                result, size, window, groups, precision, conj_a,
                                                conj_b, channels_last, keep_z);
  }
  return y_and_z(
      FusedConvolution::apply(a, b, bias, parameter, activation, constants, result, size, window,
                              groups, precision, conj_a, conj_b, channels_last, keep_z),
      keep_z);
}

// `extra` is what each axis gains at its end: more padding, or if transposed more output.
Tensor convolution(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                   std::string_view activation, Constants constants,
                   const OptionalTensor& parameter, Ints window, Ints extra, int64_t groups,
                   bool transposed, OptionalName precision) {
  const int64_t axes = extra.size();
  check_window(window, groups, axes);
  common_dtype({"x", x}, {"weight", weight});
  if (x.dim() == axes + 1) {
    return convolution(x.unsqueeze(0), weight, bias, activation, constants, parameter, window,
                       extra, groups, transposed, precision)
        .squeeze(0);
  }
  TORCH_CHECK(x.dim() == axes + 2 && weight.dim() == axes + 2,
              "x or weight has the wrong number of axes");
  Shape size;
  bool pointwise = groups == 1;
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t stride = window[i], padding = window[axes + i], dilation = window[2 * axes + i];
    const c10::SymInt length = x.sym_size(2 + i),
                      reach = (weight.sym_size(2 + i) - 1) * dilation + 1;
    TORCH_CHECK(reach > 0 && length > 0 && extra[i] >= 0 &&
                    extra[i] < (transposed ? std::max(stride, dilation) : 2),
                "an axis is empty, or its extra padding is out of range");
    const c10::SymInt room = transposed ? (length - 1) * stride + reach - 2 * padding + extra[i] - 1
                                        : length + 2 * padding + extra[i] - reach;
    TORCH_CHECK(room >= 0, "the output would be empty");
    size.push_back((transposed ? room : room / stride) + 1);
    pointwise &= stride == 1 && padding == 0 && extra[i] == 0 && reach == 1;
  }
  const at::MemoryFormat last = format_of(x.dim(), true);
  const bool channels_last =
      axes > 1 && (x.suggest_memory_format() == last || weight.suggest_memory_format() == last);
  const std::string_view resolved = precision.value_or(x.is_cuda() ? kAsCudnn : "highest");

  // With channels first, the CPU's convolution has nothing to transpose and its product would.
  if (pointwise && (channels_last || x.is_cuda() || triton_takes_cpu)) {
    static const auto linear =
        c10::Dispatcher::singleton()
            .findSchemaOrThrow("cplx_kernels::linear", "")
            .typed<Tensor(const Tensor&, const Tensor&, const OptionalTensor&, std::string_view,
                          Constants, const OptionalTensor&, OptionalName, std::string_view)>();
    const Tensor matrix = transposed ? weight.flatten(1).t() : weight.flatten(1);
    return linear
        .call(x.movedim(1, -1), matrix, bias, activation, constants, parameter, resolved, {})
        .movedim(-1, 1)
        .contiguous(format_of(x.dim(), channels_last));
  }
  Epilogue e(bias, parameter, activation, constants);
  e.conform({"x", x}, {transposed ? weight.sym_size(1) * groups : weight.sym_size(0)});
  return std::get<0>(InnerOp<kernel>::call(x, weight, if_defined(e.bias), if_defined(e.parameter),
                                           activation, constants,
                                           kRoles[transposed ? kWide : kNarrow], size, window,
                                           groups, resolved, false, false, channels_last, false));
}

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  define_public(
      m,
      "convolution(Tensor x, Tensor weight, Tensor? bias, str activation, float[] constants, "
      "Tensor? parameter, int[] window, int[] extra, int groups, bool transposed, "
      "str? precision, " CPLX_BUILD_ARGUMENT ") -> Tensor",
      convolution);
  define_inner<kernel, with_autograd>(
      m,
      "_convolution(Tensor a, Tensor b, Tensor? bias, Tensor? parameter, str activation, "
      "float[] constants, str result, SymInt[] size, int[] window, int groups, str precision, "
      "bool conj_a, bool conj_b, bool channels_last, bool keep_z) -> (Tensor, Tensor)");
}

}  // namespace cplx::conv
