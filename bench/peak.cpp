// Multiply-adds that touch no memory, which give the processor's peak float32 rate.
// bench/peak.py compiles and calls it.
#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vec = float __attribute__((vector_size(4 * kLanes)));

constexpr int kChains = 12;
constexpr long kSteps = 4'000'000;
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

// Returns how many floating-point operations it did.
extern "C" double run(int threads) {
#pragma omp parallel num_threads(threads)
  multiply_and_add();
  return 2.0 * kLanes * kChains * kSteps * threads;
}
