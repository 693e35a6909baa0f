// An epilogue, and its backward, as passes of their own on each back end.
#pragma once

#include <ATen/ops/sum.h>

#include "../cpu/elementwise/api.h"
#include "epilogue.h"

namespace cplx {

// Tensors are (M, N) or (G, M, N), with features along N. Outputs are dense along N or along M.
struct ForwardPass {
  Tensor x;
  Epilogue e;
  Tensor y, z;

  template <typename Real>
  void on_simd() const {
    run(ActivationForward<Real>{groups(y), y.size(-2), y.size(-1), matrices<Real>(x),
                                e.on_simd<Real>(y, z)},
        torch_threads());
  }

  bool on_triton() const {
    return launch("activate", x, e.bias, e.parameter, y, z, e.activation.name, e.constants.vec());
  }

  void on_torch() const {
    const Tensor sums = e.bias.defined() ? x.add(as_row(e.bias)) : as_complex(x);
    if (z.defined()) z.copy_(sums);
    y.copy_(e.activate_in_torch(sums, as_row(e.parameter)));
  }
};

// An activation that passes its gradient on as it is leaves dz unwritten, and only sums. That is
// for the CPU, where torch's own sums depend on the number of threads.
struct BackwardPass {
  Tensor grad, saved;
  Epilogue e;
  Tensor dz, dbias, dparameter;

  bool only_sums() const { return e.activation.saves == Saves::kNothing; }

  template <typename Real>
  void on_simd() const {
    ViewOf<Real> written = matrices<Real>(only_sums() ? dz : fresh_output(dz));
    if (only_sums()) written.data = nullptr;
    run(ActivationBackward<Real>{groups(dz), dz.size(-2), dz.size(-1), matrices<Real>(grad),
                                 matrices<Real>(saved), written, e.activation_on_simd<Real>(),
                                 repeated_rows<Real>(dbias), repeated_rows<Real>(dparameter)},
        torch_threads());
  }

  bool on_triton() const {
    return !only_sums() && launch("activation_backward", grad, saved, e.parameter, dz, dbias,
                                  dparameter, e.activation.name, e.constants.vec());
  }

  void on_torch() {
    const auto [values, shares] = e.pull_back_in_torch(grad, saved, as_row(e.parameter));
    dz.copy_(values);
    if (dbias.defined()) at::sum_out(dbias, values, -2);
    if (dparameter.defined()) at::sum_out(dparameter, *shares, -2);
  }
};

// Writes the sums down the columns of (M, N) or (G, M, N), in an order that the shape decides.
inline void sum_rows(const Tensor& matrices, Tensor total) {
  if (!total.is_cpu()) return void(at::sum_out(total, matrices, -2));
  run_on_backend(BackwardPass{matrices, matrices, {{}, {}, "identity", {}}, matrices, total},
                 total);
}

// Sees tensors of one shape as a pass takes them. `output` is dense, with its axes in any order,
// and in its memory a run of `inner` elements has one feature. That makes (outer, inner, features),
// or (outer, features) where inner is 1. If there are several features, they run along `dim`.
class AsMatrices {
 public:
  AsMatrices(const Tensor& output, int64_t dim, int64_t features) : output_(output) {
    const int64_t inner = features > 1 ? output.stride(dim) : 1;
    const int64_t outer = output.numel() / (features * inner);
    sizes_ = {outer, inner, features}, strides_ = {features * inner, 1, inner};
    if (inner == 1) sizes_ = {outer, features}, strides_ = {features, 1};
  }

  // Copies a tensor only if no strides can say where its elements are.
  Tensor operator()(const Tensor& tensor) const {
    if (!tensor.defined()) return tensor;
    if (tensor.strides() == output_.strides()) return tensor.as_strided(sizes_, strides_);
    c10::DimVector order(tensor.dim());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater(), [&](int64_t axis) { return output_.stride(axis); });
    const Tensor ordered = tensor.permute(order);
    if (sizes_.size() == 2) return ordered.reshape(sizes_);
    return ordered.reshape({sizes_[0], sizes_[2], sizes_[1]}).mT();
  }

  Epilogue operator()(Epilogue e) const {
    for (Tensor* values : {&e.bias, &e.parameter}) {
      if (values->defined() && sizes_.size() == 3) *values = values->expand({sizes_[0], sizes_[2]});
    }
    return e;
  }

  // Where a pass puts the sums that make up `total`, and the step that adds them up.
  Tensor parts_of(const Tensor& total) const {
    return total.defined() && sizes_.size() == 3 ? total.new_empty({sizes_[0], sizes_[2]}) : total;
  }
  static void add_up(const Tensor& parts, const Tensor& total) {
    if (!parts.is_same(total)) sum_rows(parts, total);
  }

 private:
  const Tensor& output_;
  c10::DimVector sizes_, strides_;
};

// The epilogue on a whole tensor, into outputs that are laid out alike. Features run along `dim`.
inline void finish_along(int64_t dim, const Tensor& x, const Epilogue& e, const Tensor& y,
                         const Tensor& z) {
  const Tensor& values = e.bias.defined() ? e.bias : e.parameter;
  const AsMatrices seen(y, dim, values.defined() ? values.numel() : 1);
  run_on_backend(ForwardPass{seen(x), seen(e), seen(y), seen(z)}, y);
}

}  // namespace cplx
