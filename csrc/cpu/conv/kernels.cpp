// One task of a convolution: the blocked loops, from the weight's rows and patches to an image.
#include "kernels.h"

#include "../product/matrices.h"
#include "dots.h"
#include "thin.h"

namespace cplx::CPLX_UNIT {
namespace {

struct Workspace {
  alignas(64) Real weights[InputLayout::kReals];
  PartialSums<kSumBytes / sizeof(ComplexTile) + 1> partial;
};

struct ToSums {
  SumRows sums;

  Lines lines(int, int, int, int) const { return {}; }
  void take(int row, int col, int rows, int cols, const ComplexTile& tile) const {
    for (int i = 0; i < rows; ++i) {
      sums.from(row + i).set(col, tile[i][0]);
      if (cols > kLanes) sums.from(row + i).set(col + kLanes, tile[i][1]);
    }
  }
};

void image_task(const ImageTask<Real>& t, Patches<Real>& source, void* workspace) {
  auto& space = *static_cast<Workspace*>(workspace);
  const int64_t source_end = ceil_div(t.last, t.channels) * t.source_channels;
  for (int64_t row = t.first; row < t.last;) {
    const int64_t group = row / t.channels, count = at_most(t.last, (group + 1) * t.channels) - row;
    for (int64_t i = 0; i < t.phase_count; ++i) {
      const Phase<Real>& phase = t.phases[i];
      const View weight = offset(phase.weight, 0, row, 0);
      const int64_t depth = t.source_channels * phase.taps;
      PatchColumns columns(source, phase, group * t.source_channels, source_end, t.lanes);
      if (t.thin || depth == 0) {
        thin_product(weight, count, depth, source.image.complex, columns, sums_of(t, i, row));
      } else {
        MatrixRows<PlainStep> rows(weight, count, source.with_sum, space.weights);
        multiply_block<PlainStep>(rows, columns, depth,
                                  terms_of(weight.complex, source.image.complex, t.real_part),
                                  space.partial, ToSums{sums_of(t, i, row)});
      }
    }
    row += count;
  }
  unpack(t);
}

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(ConvKernels) = {round_up(sizeof(CPLX_UNIT::Workspace), 64), CPLX_UNIT::image_task,
                             CPLX_UNIT::weight_task};
}
