// The pybind11 module: direct entries to the public ops, and the way back into Python for the
// Triton launchers and the plain-torch activations.
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include <atomic>

#include "backends.h"

namespace cplx {
namespace {

namespace py = pybind11;

// Never released, since an op may still run while the interpreter shuts down.
py::handle launch_function, activate_function, pull_back_function;
std::atomic<bool> cpu_goes_to_triton = false;

// Undefined tensors arrive as None.
template <typename... Arguments>
bool launch(const char* kernel, const Arguments&... arguments) {
  py::gil_scoped_acquire gil;
  return launch_function(kernel, arguments...).template cast<bool>();
}

// These skip the 2 microseconds or so that torch.ops spends on parsing its arguments.
void add_entry(py::module_& module, const char* name, FusedOp* op) {
  module.def(name, torch::wrap_pybind_function_no_gil(
                       [op](const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                            std::string_view activation, const std::vector<double>& constants,
                            const OptionalTensor& parameter, OptionalName precision) {
                         return op(x, weight, bias, activation, constants, parameter, precision,
                                   {});
                       }));
}

}  // namespace

bool triton_takes_cpu() { return cpu_goes_to_triton; }

bool run_triton(const ProductCall& c) {
  return launch("product", c.x, c.w, c.bias, c.parameter, c.y, c.z, c.activation.name,
                c.constants.vec(), c.precision, c.conj_x, c.conj_w);
}

bool run_triton(const BackwardCall& c) {
  return launch("activation_backward", c.grad, c.saved, c.parameter, c.dz, c.dbias, c.dparameter,
                c.activation.name, c.constants.vec());
}

bool run_triton(const ModewiseCall& c) {
  return launch("modewise", c.a, c.b, c.out, c.conj_a, c.conj_b, c.precision);
}

Tensor activate(const Tensor& z, const ActivationInfo& activation, Constants constants,
                const Tensor& parameter) {
  py::gil_scoped_acquire gil;
  return activate_function(z, activation.name, constants.vec(), parameter).cast<Tensor>();
}

std::pair<Tensor, OptionalTensor> pull_back(const Tensor& grad, const Tensor& saved,
                                            const ActivationInfo& activation, Constants constants,
                                            const Tensor& parameter) {
  py::gil_scoped_acquire gil;
  return pull_back_function(grad, saved, activation.name, constants.vec(), parameter)
      .cast<std::pair<Tensor, OptionalTensor>>();
}

PYBIND11_MODULE(cplx_kernels_binding, module) {
  add_entry(module, "linear", linear);
  add_entry(module, "grouped_linear", grouped_linear);
  add_entry(module, "matmul", matmul);
  module.def("modewise_linear",
             torch::wrap_pybind_function_no_gil(
                 [](const Tensor& x, const Tensor& weight, OptionalName precision) {
                   return modewise_linear(x, weight, precision, {});
                 }));

  module.def("connect", [](py::function launch, py::function activate, py::function pull_back) {
    launch_function = launch.release();
    activate_function = activate.release();
    pull_back_function = pull_back.release();
  });
  module.def("send_cpu_to_triton", [](bool on) { cpu_goes_to_triton = on; });
  module.def("triton_takes_cpu", triton_takes_cpu);
  module.def("instruction_set", instruction_set);
  module.def("use_instruction_set", use_instruction_set);
}

}  // namespace cplx
