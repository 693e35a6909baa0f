// What the interfaces of all op families share; each family has an api.h of its own. The library
// knows nothing of torch: operands are strided views of reals, and threads are lent by the caller.
#pragma once

#include <cstdint>

#define CPLX_EXPORT __attribute__((visibility("default")))

namespace cplx {

enum class Precision { kHighest, kHigh, kMedium };

// A stack of matrices. Strides count reals, so a dense complex row has a column stride of 2.
// Optional operands have no data when they are absent.
template <typename Real>
struct ViewOf {
  Real* data = nullptr;
  int64_t group_stride = 0, row_stride = 0, col_stride = 0;
  bool complex = true;
  bool conjugate = false;
};

// The number of the formula with this name, or -1 if there is none.
CPLX_EXPORT int find_formula(const char* name);
constexpr int kIdentity = 0;

// An activation has up to two coefficients. They are its constants, unless it has a parameter,
// which holds the first in its real part and the second in its imaginary part.
template <typename Real>
struct ActivationOf {
  int formula = kIdentity;
  Real constants[2] = {};
  ViewOf<Real> parameter;
};

// What becomes of an op's sums: z = sums + bias, and y = activation(z). The bias and the parameter
// are views of y's shape, with a stride of 0 along each axis that they repeat over.
template <typename Real>
struct EpilogueOf {
  ViewOf<Real> bias;  // optional
  ActivationOf<Real> activation;
  ViewOf<Real> y;  // a real one takes the real part
  ViewOf<Real> z;  // optional
};

// `run` calls work(0, 1, context) ... work(count - 1, count, context), each on a thread of its
// own where it can, and returns when all have.
struct Threads {
  int count;
  void (*run)(int count, void (*work)(int64_t, int64_t, void*), void* context);
  // For planning on more threads than there are. If given, tasks run in turn on the calling thread,
  // and this is called before each one, and after the last with a task of -1.
  void (*mark)(int64_t task, int workers) = nullptr;
};

// The instruction sets that this processor can run, from rank 0, the fastest, until null.
CPLX_EXPORT const char* supported_instruction_set(int rank);
// The one in use. It starts as the fastest.
CPLX_EXPORT const char* instruction_set();
// Returns false, and changes nothing, if this processor or build has no set of that name.
CPLX_EXPORT bool use_instruction_set(const char* name);

// Gets huge pages under a large buffer that these threads are about to write for the first time.
CPLX_EXPORT void prepare_pages(void* data, int64_t bytes, Threads threads);

}  // namespace cplx
