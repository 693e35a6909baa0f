// Checks the values of the kernel library on Arm, with no torch. `make arm` builds and runs it.
#include <cstdio>
#include <string_view>

#include "checks.h"

int main() {
  // So that failures are not lost in a later crash.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (cplx::instruction_set() != std::string_view("neon")) {
    std::printf("FAILED: the library chose %s, and not neon\n", cplx::instruction_set());
    return 1;
  }
  check_products();
  check_modewise();
  check_activations();
  check_derivatives();
  check_convolutions();
  check_norms();
  check_pooling();
  return summarize() ? 0 : 1;
}
