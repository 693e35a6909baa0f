// Where the largest elements of a max pooling lie. Python gathers them, which gives the gradients.
#include "../cpu/pool/api.h"
#include "backend.h"

namespace cplx::pool {

// x is (samples, planes, 1 to 3 axes..., inner), as pool/api.h says. `window` has the taps, stride,
// padding and dilation of each axis in turn, and `windows` their numbers.
Tensor kernel(const Tensor& x, Sizes windows, at::IntArrayRef window) {
  const int64_t axes = windows.size();
  TORCH_CHECK(x.scalar_type() == at::kComplexFloat && (x.is_cpu() || x.is_meta()),
              "x must be a complex64 tensor on the CPU");
  TORCH_CHECK(axes >= 1 && axes <= 3 && x.dim() == axes + 3 && std::ssize(window) == 4 * axes,
              "x, windows and window must agree on 1, 2 or 3 axes");
  Shape shape = joined(x.sym_sizes().slice(0, 2), windows);
  shape.push_back(x.sym_size(-1));
  const Tensor pixels = new_tensor(x, shape, at::kLong);
  if (x.is_meta() || pixels.numel() == 0) return pixels;
  const Tensor packed = readable({"x", x}).contiguous();
  TORCH_CHECK(x.numel() <= kMostPooledPixels * x.size(0) * x.size(1) * x.size(-1),
              "a channel may have at most ", kMostPooledPixels, " pixels");
  LargestInWindows call{x.size(0) * x.size(1), x.size(-1)};
  for (int64_t i = 0; i < axes; ++i) {
    const int64_t* w = &window[4 * i];
    TORCH_CHECK(x.size(2 + i) > 0 && w[0] > 0 && w[1] > 0 && w[2] >= 0 && w[3] > 0 &&
                    *std::max_element(w, w + 4) <= INT32_MAX,
                "a window's size, stride and dilation, and the axis, must be positive");
    call.axes[3 - axes + i] = {x.size(2 + i), pixels.size(2 + i), w[0], w[1], w[2], w[3]};
  }
  call.x = static_cast<const float*>(packed.const_data_ptr());
  call.pixels = pixels.data_ptr<int64_t>();
  run(call, torch_threads());
  return pixels;
}

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  m.def("_largest_in_windows(Tensor x, SymInt[] windows, int[] window) -> Tensor",
        {at::Tag::pt2_compliant_tag});
  m.impl("_largest_in_windows", c10::DispatchKey::CompositeExplicitAutograd, kernel);
  m.impl("_largest_in_windows", c10::DispatchKey::Meta, kernel);
}

}  // namespace cplx::pool
