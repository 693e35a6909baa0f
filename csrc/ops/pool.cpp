// Max pooling on the CPU, of (samples, planes, 1 to 3 axes..., inner) as pool/api.h describes it.
#include "../cpu/pool/api.h"
#include "backend.h"

namespace cplx::pool {

// The shape of x with other sizes along its axes.
Shape with_axes(const Tensor& x, Sizes sizes) {
  TORCH_CHECK(x.scalar_type() == at::kComplexFloat && (x.is_cpu() || x.is_meta()),
              "max pooling's kernel takes a complex64 tensor on the CPU");
  TORCH_CHECK(!sizes.empty() && sizes.size() <= 3 && x.dim() == std::ssize(sizes) + 3,
              "the tensor and the sizes must agree on 1, 2 or 3 axes");
  return joined(joined(x.sym_sizes().slice(0, 2), sizes), {x.sym_size(-1)});
}

int64_t plane_size(const Tensor& x) { return x.numel() / x.size(0) / x.size(1) / x.size(-1); }

// (y, pixels). `window` has the taps, stride, padding and dilation of each axis in turn.
std::tuple<Tensor, Tensor> kernel(const Tensor& x, Sizes windows, at::IntArrayRef window) {
  const Shape shape = with_axes(x, windows);
  const int64_t axes = windows.size();
  TORCH_CHECK(std::ssize(window) == 4 * axes, "window must have four numbers for each axis");
  const Tensor y = new_tensor(x, shape, x.scalar_type()), pixels = new_tensor(x, shape, at::kLong);
  if (x.is_meta() || y.numel() == 0) return {y, pixels};
  TORCH_CHECK(x.numel() > 0 && plane_size(x) <= kMostPooledPixels, "a channel must have from 1 to ",
              kMostPooledPixels, " pixels");
  const Tensor packed = readable({"x", x}).contiguous();
  MaxPool call{x.size(0) * x.size(1), x.size(-1)};
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t* w = &window[4 * i];
    TORCH_CHECK(
        w[0] > 0 && w[1] > 0 && w[2] >= 0 && w[3] > 0 && *std::max_element(w, w + 4) <= INT32_MAX,
        "a window's size, stride and dilation must be positive");
    call.axes[3 - axes + i] = {x.size(2 + i), y.size(2 + i), w[0], w[1], w[2], w[3]};
  }
  call.x = static_cast<const float*>(packed.const_data_ptr());
  call.y = static_cast<float*>(fresh_output(y).data_ptr());
  call.pixels = fresh_output(pixels).data_ptr<int64_t>();
  run(call, torch_threads());
  return {y, pixels};
}

Tensor backward_kernel(const Tensor& grad, const Tensor& pixels, Sizes sizes) {
  const Tensor dx = new_tensor(grad, with_axes(grad, sizes), grad.scalar_type());
  TORCH_CHECK(pixels.scalar_type() == at::kLong && pixels.device() == grad.device() &&
                  pixels.sym_sizes() == grad.sym_sizes(),
              "pixels must be int64, with the shape and the device of grad");
  if (grad.is_meta() || dx.numel() == 0) return dx;
  const Tensor packed = readable({"grad", grad}).contiguous();
  const Tensor places = readable({"pixels", pixels}).contiguous();
  run(MaxPoolBackward{dx.size(0) * dx.size(1), plane_size(dx), plane_size(grad), dx.size(-1),
                      static_cast<const float*>(packed.const_data_ptr()),
                      places.const_data_ptr<int64_t>(),
                      static_cast<float*>(fresh_output(dx).data_ptr())},
      torch_threads());
  return dx;
}

struct Pool : torch::autograd::Function<Pool> {
  static variable_list forward(AutogradContext* ctx, const Tensor& x, Sizes windows,
                               at::IntArrayRef window) {
    const auto [y, pixels] = InnerOp<kernel>::call_below_autograd(x, windows, window);
    ctx->save_for_backward({pixels});
    ctx->saved_data["sizes"] = as_tuple(x.sym_sizes().slice(2, windows.size()));
    ctx->mark_non_differentiable({pixels});
    ctx->set_materialize_grads(false);
    return {y, pixels};
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    if (!grads[0].defined()) return variable_list(3);
    const Tensor grad = dense(grads[0]), pixels = ctx->get_saved_variables()[0];
    const std::vector<c10::SymInt> sizes = from_tuple<c10::SymInt>(ctx->saved_data["sizes"]);
    if (!at::GradMode::is_enabled()) {
      return {InnerOp<backward_kernel>::call(grad, pixels, sizes), {}, {}};
    }
    const Shape shape = with_axes(grad, sizes);
    const Tensor zeros = grad.new_zeros_symint(shape).flatten(2, -2);
    return {zeros.scatter_add(2, pixels.flatten(2, -2), grad.flatten(2, -2)).view_symint(shape),
            {},
            {}};
  }
};

std::tuple<Tensor, Tensor> with_autograd(const Tensor& x, Sizes windows, at::IntArrayRef window) {
  if (!any_tracked(x)) return InnerOp<kernel>::call_below_autograd(x, windows, window);
  const variable_list outputs = Pool::apply(x, windows, window);
  return {outputs[0], outputs[1]};
}

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  define_inner<kernel, with_autograd>(
      m, "_max_pool(Tensor x, SymInt[] windows, int[] window) -> (Tensor, Tensor)");
  define_inner<backward_kernel>(
      m, "_max_pool_backward(Tensor grad, Tensor pixels, SymInt[] sizes) -> Tensor");
}

}  // namespace cplx::pool
