// Describes tensors to the CPU kernel library, and lends it torch's threads.
#include <ATen/Parallel.h>
#include <torch/csrc/stable/c/shim.h>

#include "backends.h"

namespace cplx {
namespace {

// at::parallel_for would be serial here, since this unit is compiled without OpenMP.
Threads torch_threads() {
  return {at::get_num_threads(), [](int count, ParallelFunc work, void* context) {
            TORCH_CHECK(torch_parallel_for(0, count, 1, work, context) == AOTI_TORCH_SUCCESS,
                        "a cplx_kernels thread failed, most likely for lack of memory");
          }};
}

// Torch leaves the stride of an axis of size 1 arbitrary; the kernels prefer it dense.
int64_t stride_in_reals(const Tensor& tensor, int64_t axis) {
  return (tensor.size(axis) == 1 ? 1 : tensor.stride(axis)) * (tensor.is_complex() ? 2 : 1);
}

// An axis of kNoAxis repeats the tensor.
constexpr int64_t kNoAxis = -1;

template <typename Real = float>
ViewOf<Real> view_along(const Tensor& tensor, int64_t group_axis, int64_t row_axis,
                        int64_t col_axis, bool conjugate = false) {
  const auto stride = [&](int64_t axis) { return axis < 0 ? 0 : stride_in_reals(tensor, axis); };
  // const_data_ptr leaves a copy-on-write input shared. Outputs are fresh, so it suits them too.
  return {static_cast<Real*>(const_cast<void*>(tensor.const_data_ptr())),
          stride(group_axis),
          stride(row_axis),
          stride(col_axis),
          tensor.is_complex(),
          conjugate};
}

template <typename Real = float>
ViewOf<Real> matrices(const Tensor& tensor, bool conjugate = false) {
  if (!tensor.defined()) return {};
  return view_along<Real>(tensor, tensor.dim() - 3, tensor.dim() - 2, tensor.dim() - 1, conjugate);
}

template <typename Real = float>
ViewOf<Real> repeated_rows(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  return view_along<Real>(tensor, tensor.dim() - 2, kNoAxis, tensor.dim() - 1);
}

const Tensor& fresh_output(const Tensor& tensor) {
  if (tensor.defined()) advise_huge_pages(tensor.data_ptr(), tensor.nbytes());
  return tensor;
}

template <typename Real>
Real* reals(const Tensor& tensor) {
  return tensor.defined() ? static_cast<Real*>(tensor.data_ptr()) : nullptr;
}

template <typename Real = float>
Real constant(Constants constants, size_t i) {
  return i < constants.size() ? constants[i] : 0;
}

int64_t groups(const Tensor& tensor) { return tensor.dim() == 3 ? tensor.size(0) : 1; }

template <typename Real>
void run_backward(const BackwardCall& c) {
  run(ActivationBackward<Real>{groups(c.dz),
                               c.dz.size(-2),
                               c.dz.size(-1),
                               matrices<Real>(c.grad),
                               matrices<Real>(c.saved),
                               repeated_rows<Real>(c.parameter),
                               matrices<Real>(fresh_output(c.dz)),
                               reals<Real>(c.dbias),
                               reals<Real>(c.dparameter),
                               c.activation.id,
                               {constant<Real>(c.constants, 0), constant<Real>(c.constants, 1)}},
      torch_threads());
}

}  // namespace

void run_simd(const ProductCall& c) {
  run(Product{groups(c.y),
              c.y.size(-2),
              c.y.size(-1),
              c.x.size(-1),
              matrices(c.x, c.conj_x),
              matrices(c.w, c.conj_w),
              repeated_rows(c.bias),
              repeated_rows(c.parameter),
              matrices(fresh_output(c.y)),
              matrices(fresh_output(c.z)),
              c.activation.id,
              {constant(c.constants, 0), constant(c.constants, 1)},
              find_precision(c.precision)},
      torch_threads());
}

void activate_doubles(const Tensor& z, const ProductCall& c) {
  run(ActivationForward{groups(z),
                        z.size(-2),
                        z.size(-1),
                        matrices<double>(z),
                        repeated_rows<double>(c.parameter),
                        matrices<double>(c.y),
                        c.activation.id,
                        {constant<double>(c.constants, 0), constant<double>(c.constants, 1)}},
      torch_threads());
}

void run_simd(const BackwardCall& c) {
  c.dz.scalar_type() == at::kComplexFloat ? run_backward<float>(c) : run_backward<double>(c);
}

void run_simd(const ModewiseCall& c) {
  Modewise m{c.out.size(0),
             c.out.size(1),
             c.a.size(1),
             {},
             {view_along(c.a, kNoAxis, 0, 1, c.conj_a), {}},
             {view_along(c.b, kNoAxis, 0, 1, c.conj_b), {}},
             view_along(fresh_output(c.out), kNoAxis, 0, 1)};
  for (int64_t i = 0; i < kModeAxes; ++i) {
    const int64_t axis = c.out.dim() - kModeAxes + i;
    m.mode_sizes[i] = axis < 2 ? 1 : c.out.size(axis);
    m.a.mode_strides[i] = axis < 2 ? 0 : stride_in_reals(c.a, axis);
    m.b.mode_strides[i] = axis < 2 ? 0 : stride_in_reals(c.b, axis);
  }
  run(m, torch_threads());
}

}  // namespace cplx
