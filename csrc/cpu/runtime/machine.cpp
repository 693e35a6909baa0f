// What the processor and this build offer: the instruction sets.
#include "machine.h"

#include <atomic>
#include <cstring>

namespace cplx {
namespace {

struct Set {
  const char* name;
  bool supported;
};

// The build lists them, from the slowest to the fastest.
const Set& set_at(int index) {
  static const Set sets[] = {CPLX_SETS};
  return sets[index];
}

int supported_at(int rank) {
  int index = CPLX_SET_COUNT - 1;
  while (index >= 0 && !(set_at(index).supported && rank-- == 0)) --index;
  return index;
}

std::atomic<int>& in_use() {
  static std::atomic<int> index = supported_at(0);
  return index;
}

}  // namespace

int active_set() { return in_use(); }

const char* instruction_set() { return set_at(active_set()).name; }

const char* supported_instruction_set(int rank) {
  const int index = supported_at(rank);
  return index < 0 ? nullptr : set_at(index).name;
}

bool use_instruction_set(const char* name) {
  for (int index = 0; index < CPLX_SET_COUNT; ++index) {
    if (set_at(index).supported && std::strcmp(set_at(index).name, name) == 0) {
      in_use() = index;
      return true;
    }
  }
  return false;
}

bool has_bfloat16_dot() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

// Names the api.h files that this library was built from, for the loader to compare with its own.
extern "C" CPLX_EXPORT const char* cplx_interface() { return CPLX_INTERFACE; }

}  // namespace cplx
