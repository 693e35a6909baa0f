// The calls to the operating system, for Linux and macOS. No other file makes any.
#if defined(__APPLE__)
#include <sys/sysctl.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <cstdlib>
#include <memory>
#include <new>

#include "tasks.h"

namespace cplx {
namespace {

constexpr int64_t kHugePage = 2 << 20;

int64_t reported_level2_bytes() {
#if defined(__APPLE__)
  const auto read = [](const char* name) {
    int64_t value = 0;  // A narrower answer fills its low bytes.
    size_t size = sizeof(value);
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
  };
  // The fast cores of a cluster share one.
  const int64_t cores = read("hw.perflevel0.cpusperl2");
  return cores > 0 ? read("hw.perflevel0.l2cachesize") / cores : 0;
#elif defined(_SC_LEVEL2_CACHE_SIZE)
  return sysconf(_SC_LEVEL2_CACHE_SIZE);
#else
  return 0;
#endif
}

}  // namespace

int64_t level2_bytes() {
  static const int64_t bytes = reported_level2_bytes();
  return bytes > 0 ? bytes : 1 << 20;
}

// A fresh large tensor otherwise costs a page fault every 4 KB, which can outweigh its product.
static void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
  const int64_t address = reinterpret_cast<intptr_t>(data);
  const int64_t begin = round_up(address, kHugePage),
                end = (address + bytes) / kHugePage * kHugePage;
  // Only advice: a refusal changes nothing but speed.
  if (end > begin) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// Tasks that each write a little of every page would all wait for the same ones to be cleared. So
// many threads first share out the pages of a buffer too large for the allocator to have kept.
void prepare_pages(void* data, int64_t bytes, Threads threads) {
  advise_huge_pages(data, bytes);
  if (threads.count < 8 || bytes < 16 * kHugePage) return;
  for_each_task(bytes / kHugePage, threads, [&](int64_t page) {
    __atomic_fetch_add(static_cast<volatile char*>(data) + page * kHugePage, 0, __ATOMIC_RELAXED);
  });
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
