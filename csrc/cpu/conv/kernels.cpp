// One task of a convolution: the blocked loops, from the weight's rows and patches to an image.
#include "kernels.h"

#include "../product/matrices.h"
#include "dots.h"
#include "thin.h"

namespace cplx::CPLX_UNIT {
namespace {

struct Workspace {
  alignas(64) Real weights[InputLayout::kReals];
  PartialSums<kSumBytes / sizeof(ComplexTile)> partial;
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

void direct(const ImageTask<Real>& task, Patches<Real>& source, void* workspace) {
  auto& space = *static_cast<Workspace*>(workspace);
  // Where rows are written one by one, a thin task finishes a few at a time, while they are in L1.
  const bool few =
      task.thin && has_dense_rows(task.epilogue.y) && task.source_channels <= source.capacity;
  ImageTask<Real> t = task;
  Fetches fetches;
  for (; t.first < task.last; t.first = t.last) {
    t.last = few ? at_most(task.last, t.first + 2) : task.last;
    for (int64_t row = t.first, count; row < t.last; row += count) {
      const int64_t group = row / t.channels;
      count = at_most(t.last, (group + 1) * t.channels) - row;
      for (int64_t i = 0; i < t.phase_count; ++i) {
        const Phase<Real>& phase = t.phases[i];
        const View weight = offset(phase.weight, 0, row, 0);
        const Depth depth(t.source_channels * phase.taps, t.channels_at_once * phase.taps,
                          t.thin ? kThinDepth : kPatchDepth);
        PatchColumns columns(source, task, phase, group, fetches);
        if (t.thin || phase.taps == 0) {
          thin_product(weight, count, depth, source.image.complex, columns, sums_of(t, i, row));
        } else {
          MatrixRows<PlainStep> rows(weight, count, source.with_sum, space.weights, true);
          multiply_block<PlainStep>(rows, columns, depth,
                                    terms_of(weight.complex, source.image.complex, t.real_part),
                                    space.partial, ToSums{sums_of(t, i, row)});
        }
      }
    }
    unpack(t);
  }
}

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(ConvKernels) = {CPLX_UNIT::kLanes, sizeof(CPLX_UNIT::Workspace), CPLX_UNIT::direct,
                             CPLX_UNIT::finish_block, CPLX_UNIT::weight_task};
}
