#include "kernels.h"

#include "../epilogue/epilogue.h"
#include "../simd/prefetch.h"

namespace cplx::CPLX_UNIT {
namespace {

// Vectors in a stage.
constexpr int kRun = 8;

CPLX_INLINE Vec dot(Complex a, Complex b) { return times_conjugate(a, b).re; }

void differentiate(const PullbackDerivative<Real>& p, int64_t first, int count) {
  const Complex coefficients = constants_of(p.activation);
  const View out = p.slots[p.open];
  for (int done = 0; done < count; done += kRun * kLanes) {
    const int left = count - done, vectors = at_most(kRun, ceil_div(left, kLanes));
    Complex saved[kRun], slots[2 + kMostDirections][kRun], along[2][kRun];
    const auto fill = [&](Complex* stage, const View view) {
      for (int v = 0; v < vectors; ++v) {
        prefetch_ahead_of(view.data + (first + done + v * kLanes) * view.col_stride);
        stage[v] = read(view, 0, first + done + v * kLanes, left - v * kLanes);
      }
    };
    fill(saved, p.saved);
    for (int slot = 0; slot < 2 + p.directions; ++slot) {
      if (slot != p.open) fill(slots[slot], p.slots[slot]);
    }
    const auto evaluate = [&](Complex* results) {
      pull_back_along(p.activation.formula, p.directions,
                      {results, slots[1], saved, slots[2], slots[3], vectors, coefficients});
    };

    Complex* const open = slots[p.open];
    if (p.open == 0) {
      evaluate(open);
    } else {
      // Dual numbers run forward, so the gradient's two parts come from 1 and from i in the slot.
      for (int part = 0; part < 2; ++part) {
        for (int v = 0; v < vectors; ++v) open[v] = {splat(1 - part), splat(part)};
        evaluate(along[part]);
      }
      for (int v = 0; v < vectors; ++v) {
        open[v] = {dot(along[0][v], slots[0][v]), dot(along[1][v], slots[0][v])};
      }
    }
    for (int v = 0; v < vectors; ++v) {
      prefetch_ahead_of(out.data + (first + done + v * kLanes) * out.col_stride);
      write(out, 0, first + done + v * kLanes, left - v * kLanes, open[v]);
    }
  }
}

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(DerivativeKernels) = {CPLX_UNIT::differentiate, CPLX_UNIT::is_smooth};
}
