// Looks formulas up by name. Every instruction set has the same ones, in the same order.
#include <cstring>

#include "kernels.h"

namespace cplx {

int find_formula(const char* name) {
  const auto name_of = active<EpilogueKernels<float>>().formula_name;
  for (int formula = 0; name_of(formula); ++formula) {
    if (std::strcmp(name_of(formula), name) == 0) return formula;
  }
  return -1;
}

}  // namespace cplx
