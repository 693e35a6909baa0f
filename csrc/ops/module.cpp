// The pybind11 module: direct entries to the public ops, and the settings that Python makes.
#include "epilogue.h"

namespace cplx {

void define_activation(const std::string& name, std::string_view saves, bool real_valued,
                       size_t coefficients, bool takes_constants, bool takes_parameter) {
  const int formula = find_formula(name.c_str());
  TORCH_CHECK(formula >= 0, "the kernel library has no formula for activation '", name,
              "': add one to csrc/cpu/epilogue/formulas.h, and install the package again");
  TORCH_CHECK(coefficients <= 2, "activation '", name, "' has more than two coefficients");
  activations.push_back({name, formula,
                         saves == "nothing"  ? Saves::kNothing
                         : saves == "output" ? Saves::kOutput
                                             : Saves::kInput,
                         real_valued, coefficients, takes_constants, takes_parameter});
}

PYBIND11_MODULE(cplx_kernels_binding, module) {
  for (const auto& add_entry : entries) add_entry(module);
  module.def("define_activation", torch::wrap_pybind_function(define_activation));
  module.def("connect", [](py::dict functions) { callbacks = functions.release(); });
  module.def("send_cpu_to_triton", [](bool on) { triton_takes_cpu = on; });
  module.def("triton_takes_cpu", [] { return triton_takes_cpu.load(); });
  module.def("plan_for_threads", [](int count) {
    planned_threads = count;
    return std::exchange(marks, {});
  });
  module.def("instruction_sets", [] {
    py::list names;
    while (const char* name = supported_instruction_set(names.size())) names.append(name);
    return names;
  });
  module.def("instruction_set", instruction_set);
  module.def("use_instruction_set", use_instruction_set);
}

}  // namespace cplx
