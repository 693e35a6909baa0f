// How a family's driver finds its kernels for the instruction set in use, and their scratch memory.
#pragma once

#include <utility>

#include "views.h"

namespace cplx {

// A family lists its single-threaded kernels, and the sizes that its driver plans with, in a
// struct. Its kernels.cpp, which is compiled for each set and each Real, ends by filling that in:
//
//   CPLX_KERNELS(ProductKernels) = {...};
template <typename Kernels, int kSet>
struct Compiled {
  static const Kernels kernels;
};

#define CPLX_KERNELS(Kernels) \
  template <>                 \
  constinit const Kernels<CPLX_REAL> Compiled<Kernels<CPLX_REAL>, CPLX_SET>::kernels

int active_set();

#if defined(CPLX_SET_COUNT)
template <typename Kernels>
const Kernels& active() {
  return []<int... kSets>(std::integer_sequence<int, kSets...>) -> const Kernels& {
    static constexpr const Kernels* kAll[] = {&Compiled<Kernels, kSets>::kernels...};
    return *kAll[active_set()];
  }(std::make_integer_sequence<int, CPLX_SET_COUNT>());
}
#endif

bool has_bfloat16_dot();

// The size of a core's second cache, or 1 MB where the system does not tell.
int64_t level2_bytes();

// Every thread has this much scratch memory, whatever the size of the problem.
constexpr int64_t kWorkspaceBytes = 4 << 20;
void* thread_workspace();

}  // namespace cplx
