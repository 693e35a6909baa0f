// Norms of a few long rows, such as a layer norm over whole images. A task takes one segment of the
// columns through all samples, so it alone holds those channels' table and gradients.
#pragma once

#include <array>

#include "../runtime/tasks.h"
#include "sets.h"

namespace cplx {

template <typename Real>
bool rows_are_long(const Norm<Real>& norm) {
  return norm.channels / norm.groups >= 8192 && norm.samples <= 512;
}

template <typename Real>
class Segments {
  using Sums = std::array<double, kAverages>;

 public:
  const Norm<Real>& norm;
  const Threads threads;
  const NormKernels<Real>& kernels = active<NormKernels<Real>>();
  const int64_t length = norm.channels / norm.groups, rows = norm.samples * norm.groups;
  const Axis columns{length, 16, std::clamp<int64_t>(norm.channels / 128, 256, 1024)};
  std::vector<Set<Real>> sets = std::vector<Set<Real>>(rows);
  // For each row and segment.
  std::vector<Sums> sums = std::vector<Sums>(rows * columns.pieces);

  Segments(const Norm<Real>& norm, Threads threads)
      : norm(norm),
        threads(threads_for(8.0 * kWorkPerAccess * norm.samples * norm.channels, threads)) {}

  struct Segment {
    const Segments& all;
    int64_t group, index, first, count;

    // Calls visit(row, its span, its sums).
    void for_each_row(std::vector<Sums>& sums, auto visit) const {
      for (int64_t row = group; row < all.rows; row += all.norm.groups) {
        visit(row, Span{row * all.length + all.columns.start(index), count, count, 0, count},
              sums[row * all.columns.pieces + index].data());
      }
    }

    Channels<Real> channels() const {
      Norm<Real> part = all.norm;
      part.channels = count;
      if (part.weight) part.weight += 4 * first;
      if (part.bias) part.bias += 2 * first;
      part.activation.parameter = offset(part.activation.parameter, 0, 0, first);
      return Channels<Real>(part);
    }
  };

  void for_each_segment(auto visit) const {
    for_each_task(norm.groups * columns.pieces, threads, [&](int64_t task) {
      const int64_t group = task / columns.pieces, index = task % columns.pieces;
      visit(Segment{*this, group, index, group * length + columns.start(index),
                    columns.length(index)});
    });
  }

  Tables<Real> tables(int64_t row, const Real* channels, int64_t pitch) const {
    const Set<Real>& set = sets[row];
    return {Varying::kChannels, set.entries, set.needs_exact ? set.exact : nullptr, channels,
            pitch};
  }

  Sums total(int64_t row) const {
    Sums total{};
    for (int64_t i = row * columns.pieces; i < (row + 1) * columns.pieces; ++i) {
      for (int k = 0; k < kAverages; ++k) total[k] += sums[i][k];
    }
    return total;
  }
};

template <typename Real>
void run_long_rows(const NormForward<Real>& f, Threads threads) {
  Segments<Real> s(f, threads);
  if (f.measure) {
    s.for_each_segment([&](const auto& segment) {
      segment.for_each_row(s.sums, [&](int64_t row, const Span& span, double* sums) {
        s.kernels.measure(f.x, span, false, pivot_at(f, row * s.length), sums);
      });
    });
  }
  for (int64_t row = 0; row < s.rows; ++row) {
    if (f.measure)
      write_moments(f, row, pivot_at(f, row * s.length), s.total(row).data(), s.length);
    s.sets[row].prepare(f, row, f.measure);
  }
  if (!f.y) return;
  s.for_each_segment([&](const auto& segment) {
    const Channels<Real> channels = segment.channels();
    segment.for_each_row(s.sums, [&](int64_t row, const Span& span, double*) {
      s.kernels.apply(f, span, s.tables(row, channels.table, channels.pitch));
    });
  });
}

template <typename Real>
void run_long_rows(const NormBackward<Real>& b, Threads threads) {
  Segments<Real> s(b, threads);
  for (int64_t row = 0; row < s.rows; ++row) s.sets[row].prepare(b, row, !b.averages);
  s.for_each_segment([&](const auto& segment) {
    const Channels<Real> channels = segment.channels();
    std::vector<Real> of_channels(kChannelEntries * channels.pitch);
    segment.for_each_row(s.sums, [&](int64_t row, const Span& span, double* sums) {
      s.kernels.pull_back(b, span, s.tables(row, channels.table, channels.pitch),
                          of_channels.data(), sums);
    });
    for (int k = 0; k < kChannelEntries; ++k) {
      for (int64_t c = 0; c < segment.count; ++c) {
        write_gradient(b, segment.first + c, k, of_channels[k * channels.pitch + c]);
      }
    }
  });
  if (!b.dx) return;
  for (int64_t row = 0; row < s.rows; ++row) {
    auto averages = s.total(row);
    for (double& average : averages) average /= s.length;
    s.sets[row].prepare_gradient(b.kind,
                                 b.averages ? b.averages + kAverages * row : averages.data());
  }
  s.for_each_segment([&](const auto& segment) {
    segment.for_each_row(s.sums, [&](int64_t row, const Span& span, double*) {
      s.kernels.correct(b, span, s.tables(row, nullptr, 0));
    });
  });
}

}  // namespace cplx
