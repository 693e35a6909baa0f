// What the processor and the operating system offer: instruction sets and memory.
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

#include "kernels.h"

namespace cplx {
namespace {

constexpr int64_t kHugePage = 2 << 20;

// From the slowest to the fastest.
std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> found{&kernels_generic};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
  found.push_back(&kernels_avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    found.push_back(&kernels_avx512);
  }
#endif
  return found;
}

std::atomic<const Kernels*>& active() {
  static std::atomic<const Kernels*> kernels = supported_kernels().back();
  return kernels;
}

}  // namespace

const Kernels& active_kernels() { return *active().load(); }

const char* instruction_set() { return active_kernels().name; }

bool use_instruction_set(const char* name) {
  for (const Kernels* kernels : supported_kernels()) {
    if (std::strcmp(kernels->name, name) == 0) {
      active() = kernels;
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

// A fresh large tensor otherwise costs a page fault every 4 KB, which can outweigh its product.
void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
  const int64_t address = reinterpret_cast<intptr_t>(data);
  const int64_t begin = round_up(address, kHugePage),
                end = (address + bytes) / kHugePage * kHugePage;
  // Only advice: a refusal changes nothing but speed.
  if (end > begin) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// On huge pages the packed blocks are contiguous in physical memory, and so fill L2 evenly.
float* thread_workspace() {
  thread_local std::unique_ptr<float, decltype(&std::free)> workspace(nullptr, std::free);
  if (!workspace) {
    workspace.reset(static_cast<float*>(std::aligned_alloc(kHugePage, 4 * kWorkspaceFloats)));
    if (!workspace) throw std::bad_alloc();
    advise_huge_pages(workspace.get(), 4 * kWorkspaceFloats);
  }
  return workspace.get();
}

}  // namespace cplx
