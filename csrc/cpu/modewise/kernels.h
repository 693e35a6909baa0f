#pragma once

#include "../runtime/machine.h"
#include "api.h"

namespace cplx {

// A task takes this much of p, of r and of the modes at a time.
constexpr int kModeBlockP = 16;
constexpr int kModeBlockR = 64;
constexpr int kModeBlockModes = 512;
// The size of `a` in such a block, over all its modes.
constexpr int kModeBlockBytes = 1 << 19;

template <typename Real>
struct ModewiseKernels {
  // The block's rows are p, and its columns are modes.
  void (*modewise)(const Modewise<Real>&, const Block&, void* workspace);
};

}  // namespace cplx
