// What the processor and the operating system offer: instruction sets and memory.
#include "machine.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

namespace cplx {
namespace {

constexpr int64_t kHugePage = 2 << 20;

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

int64_t level2_bytes() {
#if defined(_SC_LEVEL2_CACHE_SIZE)
  static const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (bytes > 0) return bytes;
#endif
  return 1 << 20;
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
void* thread_workspace() {
  thread_local std::unique_ptr<void, decltype(&std::free)> workspace(nullptr, std::free);
  if (!workspace) {
    workspace.reset(std::aligned_alloc(kHugePage, kWorkspaceBytes));
    if (!workspace) throw std::bad_alloc();
    advise_huge_pages(workspace.get(), kWorkspaceBytes);
  }
  return workspace.get();
}

}  // namespace cplx
