// The derivatives of a smooth activation's pullback, on the CPU. cpu/derivative/api.h says what the
// op computes. Its autograd is in cplx_kernels/_ops/activation/transforms.py, since torch.func must
// take part.
#include <ATen/ops/empty_like.h>

#include "../cpu/derivative/api.h"
#include "elementwise.h"

namespace cplx::derivative {

// `given` holds the slots in order, without the open one.
Tensor kernel(const Tensor& saved, at::TensorList given, int64_t open, std::string_view activation,
              Constants constants) {
  const Epilogue e({}, {}, activation, constants);
  TORCH_CHECK_VALUE(is_smooth(e.activation.formula), "activation '", activation,
                    "' has no derivatives on the kernels");
  const int slots = given.size() + 1;
  TORCH_CHECK_VALUE(slots >= 2 && slots <= 2 + kMostDirections && open >= 0 && open < slots,
                    "there is no pass with ", slots, " slots, of which ", open, " is open");
  check_alike({"saved", saved}, {"saved", saved});
  TORCH_CHECK(saved.is_cpu() || saved.is_meta(), "saved must be on the CPU");
  for (const Tensor& slot : given) {
    check_alike({"saved", saved}, {"a slot", slot});
    check_shapes(slot.sym_sizes() == saved.sym_sizes(), "they must be the same", {"a slot", slot},
                 {"saved", saved});
  }
  const at::ScalarType dtype = open == 1 ? e.result_type(saved) : complex_type(saved);
  const Tensor out = at::empty_like(saved, saved.options().dtype(dtype));
  if (saved.is_meta() || out.numel() == 0) return out;

  const AsMatrices seen(out, 0, 1);
  std::vector<Tensor> columns;
  for (const Tensor& slot : given) columns.push_back(seen(readable({"a slot", slot})));
  columns.insert(columns.begin() + open, seen(fresh_output(out)));
  columns.push_back(seen(readable({"saved", saved})));
  const auto on_simd = [&]<typename Real>() {
    const auto row = [&](int i) { return view_along<Real>(columns[i], kNoAxis, kNoAxis, 0); };
    PullbackDerivative<Real> pass{out.numel(), e.activation_on_simd<Real>(), row(slots), slots - 2,
                                  int(open)};
    for (int slot = 0; slot < slots; ++slot) pass.slots[slot] = row(slot);
    run(pass, torch_threads());
  };
  real_type(out) == at::kFloat ? on_simd.template operator()<float>()
                               : on_simd.template operator()<double>();
  return out;
}

TORCH_LIBRARY_FRAGMENT(cplx_kernels, m) {
  define_inner<kernel>(m,
                       "_pullback_derivative(Tensor saved, Tensor[] given, int open, "
                       "str activation, float[] constants) -> Tensor");
  entries.push_back([](py::module_& module) {
    module.def("is_smooth",
               [](std::string_view name) { return is_smooth(find_activation(name).formula); });
  });
}

}  // namespace cplx::derivative
