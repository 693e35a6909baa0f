#include "rows.h"

#include <memory>

#include "../runtime/tasks.h"
#include "long_rows.h"
#include "sets.h"

namespace cplx {
namespace {

// Rows take each step together, a few at a time, so that their square roots overlap.
constexpr int kMostTogether = 16;

template <typename Real>
struct Rows {
  const Norm<Real>& norm;
  const NormKernels<Real>& kernels = active<NormKernels<Real>>();
  const Channels<Real> channels{norm};
  const int64_t length = norm.channels / norm.groups;
  // Samples in a band. It depends on the shape alone, since it decides the order of the sums.
  const int64_t band = std::clamp<int64_t>(
      std::max({norm.samples / 256, at_most(16, norm.samples / 32), 8192 / norm.channels}), 4, 256);
  const int64_t bands = ceil_div(norm.samples, band);

  Span span(int64_t row) const { return {row * length, length, length, 0, length}; }
  int64_t first_channel(int64_t row) const {
    return norm.groups == 1 ? 0 : row % norm.groups * length;
  }
  Tables<Real> tables(int64_t row, const Set<Real>& set) const {
    return {Varying::kChannels, set.entries, set.needs_exact ? set.exact : nullptr,
            channels.table + first_channel(row), channels.pitch};
  }

  // Calls each step(band, row, set) for a few rows, then the next step for the same rows.
  void run(Threads threads, auto start, auto... steps) const {
    const int64_t together = std::clamp<int64_t>(8 * kRunOf<Real> / length, 1, kMostTogether);
    threads = threads_for(8.0 * kWorkPerAccess * norm.samples * norm.channels, threads);
    for_each_task(bands, threads, [&](int64_t task) {
      start(task);
      const int64_t end = at_most(norm.samples, (task + 1) * band) * norm.groups;
      for (int64_t first = task * band * norm.groups; first < end; first += together) {
        Set<Real> sets[kMostTogether];
        const int count = at_most(together, end - first);
        const auto take = [&](auto step) {
          for (int i = 0; i < count; ++i) step(task, first + i, sets[i]);
        };
        (take(steps), ...);
      }
    });
  }
};

}  // namespace

template <typename Real>
void run_rows(const NormForward<Real>& f, Threads threads) {
  if (rows_are_long(f)) return run_long_rows(f, threads);
  const Rows<Real> rows{f};
  rows.run(
      threads, [](int64_t) {},
      [&](int64_t, int64_t row, Set<Real>&) {
        if (!f.measure) return;
        double sums[kMomentSums];
        const Real* pivot = pivot_at(f, row * rows.length);
        rows.kernels.measure(f.x, rows.span(row), false, pivot, sums);
        write_moments(f, row, pivot, sums, rows.length);
      },
      [&](int64_t, int64_t row, Set<Real>& set) { set.prepare(f, row, f.measure); },
      [&](int64_t, int64_t row, Set<Real>& set) {
        if (f.y) rows.kernels.apply(f, rows.span(row), rows.tables(row, set));
      });
}

template <typename Real>
void run_rows(const NormBackward<Real>& b, Threads threads) {
  if (rows_are_long(b)) return run_long_rows(b, threads);
  const Rows<Real> rows{b};
  const int64_t pitch = rows.channels.pitch, size = kChannelEntries * pitch;
  const auto storage = std::make_unique_for_overwrite<Real[]>(rows.bands * size + 16);
  Real* const sums = Channels<Real>::aligned(storage.get());
  const double share = 1.0 / rows.length;
  rows.run(
      threads, [&](int64_t band) { std::fill_n(sums + band * size, size, 0); },
      [&](int64_t, int64_t row, Set<Real>& set) { set.prepare(b, row, !b.averages); },
      [&](int64_t band, int64_t row, Set<Real>& set) {
        double averages[kAverages];
        rows.kernels.pull_back(b, rows.span(row), rows.tables(row, set),
                               sums + band * size + rows.first_channel(row), averages);
        for (double& average : averages) average *= share;
        set.prepare_gradient(b.kind, b.averages ? b.averages + kAverages * row : averages);
      },
      [&](int64_t, int64_t row, Set<Real>& set) {
        if (b.dx) rows.kernels.correct(b, rows.span(row), rows.tables(row, set));
      });

  constexpr int kWidth = 64;
  const int64_t strips = ceil_div(b.channels, kWidth);
  threads = threads_for(double(kWorkPerAccess) * rows.bands * size, threads);
  for_each_task(kChannelEntries * strips, threads, [&](int64_t task) {
    const int64_t k = task % kChannelEntries, first = task / kChannelEntries * kWidth;
    const int count = at_most(kWidth, b.channels - first);
    double totals[kWidth] = {};
    for (int64_t band = 0; band < rows.bands; ++band) {
      for (int c = 0; c < count; ++c) totals[c] += sums[band * size + k * pitch + first + c];
    }
    for (int c = 0; c < count; ++c) write_gradient(b, first + c, k, totals[c]);
  });
}

template void run_rows(const NormForward<float>&, Threads);
template void run_rows(const NormForward<double>&, Threads);
template void run_rows(const NormBackward<float>&, Threads);
template void run_rows(const NormBackward<double>&, Threads);

}  // namespace cplx
