// Hands sequences to threads. If there are few and they are long, each is cut into chunks: one pass
// finds what each chunk does to a state, a short serial step chains those, and a second pass runs
// each chunk from its own start. The cut depends on the shape alone, since it decides the rounding.
#include <array>
#include <cmath>
#include <complex>

#include "../runtime/tasks.h"
#include "kernels.h"

namespace cplx {
namespace {

template <typename Real>
auto views_of(Recurrence<Real>& r) {
  return std::array{&r.a, &r.x, &r.h, &r.initial, &r.partner, &r.products};
}

// Calls kernel(part) on all `chunks` runs of r.steps rows. Chunk c of a view starts r.steps * c
// rows on, but `initial`, and outputs that have one row for a chunk, have it in row c.
template <typename Real>
void over_sequences(Recurrence<Real> r, int64_t chunks, bool one_row_of_h, Threads threads,
                    void (*kernel)(const Recurrence<Real>&)) {
  // Lanes run over the channels, or else over whichever there are most of.
  std::array<int64_t, 3> sizes{r.groups, chunks, r.channels};
  const int lanes = r.channels >= 4 ? 2 : std::ranges::max_element(sizes) - sizes.begin();
  std::swap(sizes[lanes], sizes[2]);
  threads = threads_for(3.0 * kWorkPerAccess * r.groups * chunks * r.steps * r.channels, threads);
  Grid grid{sizes[0], Axis(sizes[1], 1, 1), Axis(sizes[2], 8, kScanColumns)};
  grid.share_among(threads.count);
  for_each_task(grid.count(), threads, [&](int64_t task) {
    const Block block = grid[task];
    Recurrence<Real> part = r;
    part.groups = 1, part.channels = block.cols;
    for (ViewOf<Real>* view : views_of(part)) {
      if (!view->data) continue;
      const bool one_row = view == &part.initial || (view == &part.products && r.summed) ||
                           (view == &part.h && one_row_of_h);
      int64_t strides[] = {view->group_stride, view->row_stride * (one_row ? 1 : r.steps),
                           view->col_stride};
      std::swap(strides[lanes], strides[2]);
      view->data += block.group * strides[0] + block.row * strides[1] + block.col * strides[2];
      view->col_stride = strides[2];
    }
    kernel(part);
  });
}

template <typename Real>
std::complex<Real>& element(const ViewOf<Real>& view, int64_t group, int64_t row, int64_t col) {
  return *reinterpret_cast<std::complex<Real>*>(offset(view, group, row, col).data);
}

template <typename Real>
void run_in_chunks(const Recurrence<Real>& r, Threads threads) {
  const auto& kernels = active<RecurrenceKernels<Real>>();
  // An odd length, so that the chunks do not all compete for one set of the cache.
  const int64_t length = std::clamp<int64_t>(r.steps / 256, 256, 4096) | 1;
  const int64_t chunks = r.steps / length, row = 2 * r.channels, group = (chunks + 1) * row;
  std::vector<Real> storage(2 * r.groups * group);
  const ViewOf<Real> states{storage.data(), group, row, 2};
  const ViewOf<Real> gains = offset(states, r.groups, 0, 0), sums = gains;
  const auto for_each_sequence = [&](auto visit) {
    for (int64_t i = 0; i < r.groups * r.channels; ++i) visit(i / r.channels, i % r.channels);
  };

  over_sequences<Real>(
      {r.groups, length, r.channels, r.a, r.x, offset(states, 0, 1, 0), {}, {}, gains, true},
      chunks, true, threads, kernels.summarize);
  for_each_sequence([&](int64_t g, int64_t col) {
    if (r.initial.data) element(states, g, 0, col) = element(r.initial, g, 0, col);
    for (int64_t c = 0; c < chunks; ++c) {
      const std::complex<double> gain = element(gains, g, c, col), h = element(states, g, c, col);
      if (std::isfinite(gain.real() + gain.imag())) {
        element(states, g, c + 1, col) += std::complex<Real>(gain * h);
        continue;
      }
      kernels.summarize({1,
                         length,
                         1,
                         offset(r.a, g, c * length, col),
                         offset(r.x, g, c * length, col),
                         offset(states, g, c + 1, col),
                         offset(states, g, c, col),
                         {},
                         offset(gains, g, c, col),
                         true});
    }
  });

  Recurrence<Real> whole = r;
  whole.steps = length, whole.initial = states;
  if (r.summed) whole.products = sums;
  over_sequences(whole, chunks, false, threads, kernels.scan);
  Recurrence<Real> rest = whole;
  rest.steps = r.steps - chunks * length;
  if (rest.steps > 0) {
    for (ViewOf<Real>* view : views_of(rest)) {
      const bool one_row = view == &rest.initial || (view == &rest.products && r.summed);
      *view = offset(*view, 0, chunks * (one_row ? 1 : length), 0);
    }
    over_sequences(rest, 1, false, threads, kernels.scan);
  }
  if (!r.summed) return;
  for_each_sequence([&](int64_t g, int64_t col) {
    std::complex<double> total = 0;
    for (int64_t c = 0; c <= chunks; ++c) total += std::complex<double>(element(sums, g, c, col));
    element(r.products, g, 0, col) = std::complex<Real>(total);
  });
}

}  // namespace

template <typename Real>
void run(const Recurrence<Real>& r, Threads threads) {
  if (r.groups * r.channels < 512 && r.steps >= 2048) return run_in_chunks(r, threads);
  over_sequences(r, 1, false, threads, active<RecurrenceKernels<Real>>().scan);
}

template void run(const Recurrence<float>&, Threads);
template void run(const Recurrence<double>&, Threads);

}  // namespace cplx
