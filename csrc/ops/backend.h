// Which back end an inner op runs on, and how tensors are handed to each.
//
// A family describes a call in a struct: checked, readable operands, and outputs to fill, which are
// not empty. Optional tensors are undefined when they are absent. The struct has three methods:
//
//   template <typename Real> void on_simd()   the CPU kernel library
//   bool on_triton()                          false, having done nothing, where Triton cannot run
//   void on_torch()                           torch's own ops, for everything else
#pragma once

#include <ATen/Parallel.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <chrono>

#include "checks.h"

namespace cplx {

// Whether CPU tensors go to Triton's interpreter.
inline std::atomic<bool> triton_takes_cpu = false;

// The dict of functions that Python hands over. It is never released, since an op may still run
// while Python shuts down.
inline py::handle callbacks;

// Calls one of those. Undefined tensors arrive as None.
template <typename Result>
Result call_python(const char* name, const auto&... arguments) {
  py::gil_scoped_acquire gil;
  return callbacks[name](arguments...).template cast<Result>();
}

template <typename Call>
void run_on_backend(Call&& call, const Tensor& output) {
  const bool single = real_type(output) == at::kFloat;
  const bool triton = output.is_cuda() || (output.is_cpu() && triton_takes_cpu);
  if (single && triton && call.on_triton()) return;
  if (!output.is_cpu()) return call.on_torch();
  single ? call.template on_simd<float>() : call.template on_simd<double>();
}

// Calls the Triton launcher of that name.
bool launch(const char* kernel, const auto&... arguments) {
  return call_python<bool>("launch", kernel, arguments...);
}

// For on_torch: a complex tensor, conjugated if asked.
inline Tensor complex_operand(const Tensor& tensor, bool conjugate) {
  if (!tensor.is_complex() || !conjugate) return as_complex(tensor);
  // Under a Python dispatch mode the key that honours a lazy conjugate is switched off.
  const bool lazy = !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::Conjugate);
  return lazy ? tensor.conj() : tensor.conj_physical();
}

// While a benchmark plans for so many threads, tasks run on the calling one, and each is marked
// with the time, its number and how many workers it has.
inline std::atomic<int> planned_threads = 0;
inline std::vector<std::tuple<double, int64_t, int>> marks;

inline void mark_task(int64_t task, int workers) {
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  marks.emplace_back(now.count(), task, workers);
}

// at::parallel_for would be serial here, since this unit is compiled without OpenMP.
inline Threads torch_threads() {
  if (const int count = planned_threads) return {count, nullptr, mark_task};
  return {at::get_num_threads(), [](int count, ParallelFunc work, void* context) {
            TORCH_CHECK(torch_parallel_for(0, count, 1, work, context) == AOTI_TORCH_SUCCESS,
                        "a cplx_kernels thread failed, most likely for lack of memory");
          }};
}

// Torch leaves the stride of an axis of size 1 arbitrary; the kernels prefer it dense.
inline int64_t stride_in_reals(const Tensor& tensor, int64_t axis) {
  return (tensor.size(axis) == 1 ? 1 : tensor.stride(axis)) * (tensor.is_complex() ? 2 : 1);
}

// A negative axis repeats the tensor.
constexpr int64_t kNoAxis = -1;

template <typename Real>
ViewOf<Real> view_along(const Tensor& tensor, int64_t group_axis, int64_t row_axis,
                        int64_t col_axis, bool conjugate = false) {
  if (!tensor.defined()) return {};
  const auto stride = [&](int64_t axis) { return axis < 0 ? 0 : stride_in_reals(tensor, axis); };
  // const_data_ptr leaves a copy-on-write input shared. Outputs are fresh, so it suits them too.
  return {static_cast<Real*>(const_cast<void*>(tensor.const_data_ptr())),
          stride(group_axis),
          stride(row_axis),
          stride(col_axis),
          tensor.is_complex(),
          conjugate};
}

// Of (M, N) or (G, M, N).
template <typename Real>
ViewOf<Real> matrices(const Tensor& tensor, bool conjugate = false) {
  const int64_t rank = tensor.defined() ? tensor.dim() : 0;
  return view_along<Real>(tensor, rank - 3, rank - 2, rank - 1, conjugate);
}

// Of (N) or (G, N).
template <typename Real>
ViewOf<Real> repeated_rows(const Tensor& tensor) {
  const int64_t rank = tensor.defined() ? tensor.dim() : 0;
  return view_along<Real>(tensor, rank - 2, kNoAxis, rank - 1);
}

inline int64_t groups(const Tensor& tensor) { return tensor.dim() == 3 ? tensor.size(0) : 1; }

inline const Tensor& fresh_output(const Tensor& tensor) {
  if (tensor.defined() && tensor.is_cpu())
    prepare_pages(tensor.data_ptr(), tensor.nbytes(), torch_threads());
  return tensor;
}

}  // namespace cplx
