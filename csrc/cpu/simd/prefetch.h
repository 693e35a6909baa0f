// Software prefetching. Blocks are short runs far apart, which the hardware does not foresee.
#pragma once

#include "simd.h"

namespace cplx::CPLX_UNIT {

constexpr int kLineBytes = 64, kLineReals = kLineBytes / sizeof(Real);

// Into L2. The address is an integer since it may lie past the end of an operand.
CPLX_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

CPLX_INLINE void prefetch(const Real* p, int64_t reals_ahead) {
  prefetch(reinterpret_cast<uintptr_t>(p) + sizeof(Real) * reals_ahead);
}

// For a pass that streams through memory: fetches into L1 the complex vector that it will reach a
// little after the one at p.
CPLX_INLINE void prefetch_ahead_of(const Real* p) {
  constexpr int kAheadBytes = 2048;
  for (unsigned line = 0; line < sizeof(Vec[2]); line += kLineBytes) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(p) + kAheadBytes + line;
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 3);
  }
}

// The cache lines under a rectangle of a view, to be fetched one at a time between other work.
class Lines {
 public:
  Lines() = default;

  Lines(const View& view, int64_t rows, int64_t cols) {
    const bool by_rows = has_dense_rows(view);
    if (rows <= 0 || cols <= 0 || !(by_rows || has_dense_rows(transposed(view)))) return;
    next_ = start_ = reinterpret_cast<uintptr_t>(view.data);
    runs_ = by_rows ? rows : cols;
    pitch_ = sizeof(Real) * (by_rows ? view.row_stride : view.col_stride);
    run_bytes_ = sizeof(Real) * parts(view) * (by_rows ? cols : rows);
  }

  bool done() const { return runs_ == 0; }

  CPLX_INLINE void fetch_one() {
    if (done()) return;
    prefetch(next_);
    next_ = (next_ | (kLineBytes - 1)) + 1;
    if (next_ >= start_ + run_bytes_) next_ = start_ += pitch_, --runs_;
  }

 private:
  uintptr_t next_ = 0, start_ = 0;
  int64_t runs_ = 0, pitch_ = 0, run_bytes_ = 0;
};

}  // namespace cplx::CPLX_UNIT
