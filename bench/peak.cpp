// Prints the processor's peak float32 rate in GFLOP/s, from multiply-adds that touch no memory.
// Usage: peak THREADS. Compile with -O2 -march=native -ffp-contract=fast.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vec = float __attribute__((vector_size(4 * kLanes)));

constexpr int kChains = 12;
constexpr long kSteps = 20'000'000;
volatile float opaque = 0.5f;

void multiply_and_add() {
  const Vec factor = Vec{} + opaque;
  Vec sums[kChains];
  for (Vec& sum : sums) sum = Vec{} + opaque;
  for (long step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vec& sum : sums) sum = sum * factor + factor;
  }
  Vec total{};
  for (const Vec& sum : sums) total += sum;
  float lanes = 0;
  for (int lane = 0; lane < kLanes; ++lane) lanes += total[lane];
  [[maybe_unused]] volatile float keep = lanes;
}

int main(int argc, char** argv) {
  const int threads = argc > 1 ? std::atoi(argv[1]) : 1;
  double best = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> workers;
    for (int i = 0; i < threads; ++i) workers.emplace_back(multiply_and_add);
    for (std::thread& worker : workers) worker.join();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2e-9 * kLanes * kChains * kSteps * threads / time.count());
  }
  std::printf("%.0f\n", best);
}
