// Only floats are convolved by tiles.
#if CPLX_REAL_BYTES == 4

#include "kernels.h"

#include "dft.h"
#include "products.h"
#include "sizes.h"
#include "strips.h"

namespace cplx {
CPLX_KERNELS(TileKernels) = {
    CPLX_UNIT::kWidth,           CPLX_UNIT::kHeightStep,     CPLX_UNIT::kTileRows,
    CPLX_UNIT::gather_strip,     CPLX_UNIT::scatter_strip,   CPLX_UNIT::transform,
    CPLX_UNIT::multiply_spectra, CPLX_UNIT::add_squares,     CPLX_UNIT::raise_to_peaks,
    CPLX_UNIT::sum_magnitudes,   CPLX_UNIT::find_shortfalls, CPLX_UNIT::measure_pixels};
}

#endif
