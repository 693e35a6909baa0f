#include "stack.h"

#include <sys/mman.h>
#include <unistd.h>

#include <random>

double random_normal() {
  static std::mt19937_64 generator(0);
  static std::normal_distribution<double> normal;
  return normal(generator);
}

std::shared_ptr<void> fenced_memory(size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE), open = (bytes + page - 1) / page * page;
  void* start = mmap(nullptr, open + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start, open, PROT_READ | PROT_WRITE)) throw std::bad_alloc();
  return {static_cast<char*>(start) + open - bytes, [=](void*) { munmap(start, open + page); }};
}
