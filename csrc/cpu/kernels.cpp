// Compiled once for each instruction set, whose name CPLX_ISA gives.
#include "backward.h"
#include "blocked.h"
#include "modewise.h"
#include "skinny.h"

#define CPLX_DEFINE_KERNELS(isa)                                                              \
  const Kernels kernels_##isa = {#isa,           kTileRows,       kTileCols, blocked_product, \
                                 skinny_product, vector_backward, modewise}
#define CPLX_EXPAND_AND_DEFINE_KERNELS(isa) CPLX_DEFINE_KERNELS(isa)

namespace cplx {
CPLX_EXPAND_AND_DEFINE_KERNELS(CPLX_ISA);
}  // namespace cplx
