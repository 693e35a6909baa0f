// Eager inference on small tensors, where each step of preparing an op's arguments in Python costs
// as much as the op. These entries take a layer's own arguments and call the same ops. They have no
// schema, so no program stores them. On anything unusual they return None, and Python goes on.
#include <ATen/EmptyTensor.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include "checks.h"

namespace cplx::shortcuts {

using Name = std::string_view;

// Whether a tensor's elements can simply be read, in order, and nothing needs to know of it.
bool is_plain(const Tensor& t, at::ScalarType dtype, bool in_order = true) {
  constexpr c10::DispatchKeySet kUnusual({c10::DispatchKey::Python, c10::DispatchKey::ZeroTensor,
                                          c10::DispatchKey::Conjugate, c10::DispatchKey::Negative});
  return t.is_cpu() && t.layout() == at::kStrided && !t.is_nested() &&
         !t.key_set().has_any(kUnusual) && t.scalar_type() == dtype && t.numel() > 0 &&
         t.numel() <= 1 << 14 && (!in_order || t.is_contiguous()) && !any_tracked(t) &&
         !c10::impl::dispatch_mode_enabled();
}

// A tensor with one channel or one pixel is contiguous in both formats.
bool has_channels_first(const Tensor& x) {
  return is_plain(x, at::kComplexFloat) &&
         x.suggest_memory_format() == at::MemoryFormat::Contiguous;
}

template <typename T>
const T* elements(const Tensor& t) {
  return static_cast<const T*>(readable({"an operand", t}).const_data_ptr());
}

template <typename T>
std::pair<Tensor, T*> fresh(at::IntArrayRef shape, at::ScalarType dtype) {
  const Tensor t = at::detail::empty_cpu(shape, dtype);
  return {t, static_cast<T*>(t.data_ptr())};
}

// The same memory with another shape or type, without the cost of a tracked view.
Tensor seen_as(const Tensor& t, at::IntArrayRef shape, std::optional<at::ScalarType> dtype = {}) {
  const caffe2::TypeMeta type = dtype ? c10::scalarTypeToTypeMeta(*dtype) : t.dtype();
  auto seen = c10::make_intrusive<c10::TensorImpl>(c10::Storage(t.storage()), t.key_set(), type);
  seen->set_storage_offset(t.storage_offset() * t.itemsize() / type.itemsize());
  seen->set_sizes_contiguous(shape);
  return Tensor(std::move(seen));
}

template <typename Signature>
auto op_named(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

// A weight or a variance is real, with `features` and then one or two axes of 2. An RMS norm's
// weight is complex. Writes each feature's 2x2 matrix, `pitch` apart.
template <typename T>
bool write_matrices(const Tensor& given, at::IntArrayRef features, Name kind, T* out, int pitch) {
  c10::DimVector shape(features);
  shape.append(kind == "whiten" ? 2 : kind == "split", 2);
  if (!is_plain(given, kind == "rms" ? at::kComplexFloat : at::kFloat) || given.sizes() != shape) {
    return false;
  }
  const bool full = kind == "whiten", turns = kind == "rms";
  const float* p = elements<float>(given);
  for (int64_t i = c10::multiply_integers(features); i > 0; --i, p += full ? 4 : 2, out += pitch) {
    out[0] = p[0], out[1] = full ? p[1] : turns ? -p[1] : 0;
    out[2] = full ? p[2] : turns ? p[1] : 0, out[3] = full ? p[3] : turns ? p[0] : p[1];
  }
  return true;
}

// With running statistics it is a batch norm. With `trailing` sizes it is a norm over those.
OptionalTensor norm(const Tensor& x, const OptionalTensor& mean, const OptionalTensor& variance,
                    const OptionalTensor& weight, const OptionalTensor& bias, Name activation,
                    const std::vector<double>& constants, const OptionalTensor& parameter,
                    const std::vector<int64_t>& trailing, int64_t groups, Name kind, double eps) {
  const int64_t axes = trailing.size();
  if (!is_plain(x, at::kComplexFloat, axes > 0) || x.dim() < (axes ? axes : 2) ||
      !(eps >= 0 && std::isfinite(eps)) || (parameter && (axes > 1 || any_tracked(parameter)))) {
    return {};
  }
  const at::IntArrayRef features = axes ? x.sizes().slice(x.dim() - axes) : x.sizes().slice(1, 1);
  const int64_t channels = c10::multiply_integers(features);
  if ((axes && features != trailing) || (groups == 0) != (mean && variance)) return {};
  if (bias && (!is_plain(*bias, at::kComplexFloat) || bias->sizes() != features)) return {};
  OptionalTensor matrices, moments;
  if (weight) {
    const auto [tensor, data] = fresh<float>({channels, 2, 2}, at::kFloat);
    if (!write_matrices(*weight, features, kind, data, 4)) return {};
    matrices = tensor;
  }
  if (groups == 0) {
    const auto [tensor, data] = fresh<double>({channels, 3, 2}, at::kDouble);
    if (!is_plain(*mean, at::kComplexFloat) || mean->sizes() != features ||
        !write_matrices(*variance, features, kind, data + 2, 6)) {
      return {};
    }
    const float* means = elements<float>(*mean);
    for (int64_t i = 0; i < 2 * channels; ++i) data[i / 2 * 6 + i % 2] = means[i];
    moments = tensor;
  }
  using Optional = const OptionalTensor&;
  static const auto op =
      op_named<std::tuple<Tensor, Tensor>(const Tensor&, Optional, Optional, Optional, Name,
                                          Constants, Optional, int64_t, Name, double, Name)>(
          "cplx_kernels::normalize");
  const Tensor y =
      std::get<0>(op.call(axes ? seen_as(x, {x.numel() / channels, channels}) : x, moments,
                          matrices, axes > 1 && bias ? seen_as(*bias, {channels}) : bias,
                          activation, constants, parameter, groups, kind, eps, {}));
  return axes ? seen_as(y, x.sizes()) : y;
}

using PerAxis = std::variant<int64_t, std::vector<int64_t>>;

// Of a contiguous (N, C, ...), given the taps, stride, padding and dilation.
OptionalTensor max_pool(const Tensor& x, int64_t axes, const std::array<PerAxis, 4>& given,
                        bool ceil_mode) {
  if (!has_channels_first(x) || x.dim() != axes + 2) return {};
  c10::DimVector counts(axes), window;
  for (int64_t axis = 0; axis < axes; ++axis) {
    for (const PerAxis& each : given) {
      const auto* list = std::get_if<1>(&each);
      if (list && std::ssize(*list) != axes) return {};
      window.push_back(list ? (*list)[axis] : std::get<0>(each));
      if (window.back() < 0 || window.back() > INT32_MAX) return {};
    }
    const int64_t *w = &window[4 * axis], reach = x.size(2 + axis) + w[2] - 1;
    const int64_t room = reach + w[2] - w[3] * (w[0] - 1);
    if (w[1] == 0 || w[2] > w[0] / 2 || room < 0) return {};
    counts[axis] = (ceil_mode ? std::min(room + w[1] - 1, reach) : room) / w[1] + 1;
  }
  static const auto op =
      op_named<std::tuple<Tensor, Tensor>(const Tensor&, Sizes, at::IntArrayRef)>(
          "cplx_kernels::_max_pool");
  c10::DimVector stacked(x.sizes());
  stacked.push_back(1);
  const Tensor y =
      std::get<0>(op.call(seen_as(x, stacked), c10::fromIntArrayRefSlow(counts), window));
  return seen_as(y, y.sizes().slice(0, x.dim()));
}

// Calls a real function of each channel on both parts of a contiguous (N, C, ...), as twice the
// channels. 0 axes stand for any number.
OptionalTensor on_parts(const Tensor& x, int64_t axes, const py::function& function) {
  if (!has_channels_first(x) || x.dim() < 3 || (axes && x.dim() != axes + 2)) return {};
  c10::DimVector shape(x.sizes());
  const int64_t planes = shape[0] * shape[1], size = x.numel() / planes;
  shape[1] *= 2;
  const auto [parts, to] = fresh<float>(shape, at::kFloat);
  const float* from = elements<float>(x);
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t i = 0; i < size; ++i, from += 2) {
      to[2 * plane * size + i] = from[0], to[(2 * plane + 1) * size + i] = from[1];
    }
  }
  const Tensor found = function(parts).cast<Tensor>().contiguous();
  shape.assign(found.sizes().begin(), found.sizes().end());
  shape[1] /= 2;
  auto [y, out] = fresh<float>(shape, at::kComplexFloat);
  const int64_t new_size = y.numel() / planes;
  from = found.const_data_ptr<float>();
  for (int64_t plane = 0; plane < planes; ++plane, from += 2 * new_size) {
    for (int64_t i = 0; i < new_size; ++i) *out++ = from[i], *out++ = from[new_size + i];
  }
  return y;
}

// One step of a recurrent layer, as gated.py defines it, from the two products that feed its gates.
// `last` is h, or an LSTM's c. The products are overwritten.
std::optional<std::vector<Tensor>> gates(const Tensor& given, const Tensor& kept,
                                         const Tensor& last, Name mode) {
  for (const Tensor& t : {given, kept, last}) {
    if (!is_plain(t, at::kComplexFloat)) return {};
  }
  const at::AutoDispatchBelowADInplaceOrView guard;
  const int64_t size = 2 * last.size(-1), rows = last.numel() / last.size(-1);
  const auto parts = [&](const Tensor& t) {
    return seen_as(t, {rows, 2 * t.size(-1)}, at::kFloat);
  };
  const auto gate = [&](const Tensor& t, int i, int count = 1) {
    return t.narrow(1, i * size, count * size);
  };
  const auto state = [&](const Tensor& t) {
    return seen_as(t.contiguous(), last.sizes(), at::kComplexFloat);
  };
  const Tensor a = parts(given), b = parts(kept);
  if (mode == "GRU") {
    const Tensor open = gate(a, 0, 2).add(gate(b, 0, 2)).sigmoid_();
    const Tensor fresh = gate(a, 2).addcmul(gate(open, 0), gate(b, 2)).tanh_();
    return std::vector{state(fresh.lerp_(parts(last), gate(open, 1)))};
  }
  a.add_(b);
  if (mode != "LSTM") return std::vector{state(mode == "RNN_TANH" ? a.tanh_() : a.relu_())};
  const Tensor open = a.sigmoid();
  const Tensor c = gate(a, 2).tanh().mul_(gate(open, 0)).addcmul_(gate(open, 1), parts(last));
  return std::vector{state(c.tanh().mul_(gate(open, 3))), state(c)};
}

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  entries.push_back([](py::module_& module) {
    module.def("small_norm", torch::wrap_pybind_function(norm));
    module.def("small_max_pool", torch::wrap_pybind_function(max_pool));
    module.def("small_gates", torch::wrap_pybind_function(gates));
    module.def("small_on_parts", torch::wrap_pybind_function(on_parts));
  });
}

}  // namespace cplx::shortcuts
