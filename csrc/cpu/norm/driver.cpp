// Runs a norm part by part. A first pass sums, each set is worked out from its parts' sums in a
// fixed order, and a second pass writes the result.
#include <array>
#include <memory>

#include "parts.h"
#include "rows.h"
#include "sets.h"

namespace cplx {
namespace {

template <typename Real>
class Job {
  static constexpr int kRun = kRunOf<Real>;
  using Sums = std::array<double, kChannelEntries>;

 public:
  const Norm<Real>& norm;
  const NormKernels<Real>& kernels = active<NormKernels<Real>>();
  const Parts<Real> parts{norm};
  const Channels<Real> channels{norm};
  const std::unique_ptr<Set<Real>[]> sets =
      std::make_unique<Set<Real>[]>(parts.samples * norm.channels / parts.group_size);
  // For each sample, band and channel.
  const std::unique_ptr<Sums[]> sums =
      std::make_unique_for_overwrite<Sums[]>(parts.samples * parts.bands * norm.channels);

  const Real* pivot(int64_t sample, int64_t channel) const {
    return pivot_at(norm, parts.first_element(sample, channel - channel % parts.group_size));
  }

  // Keeps a part's table of `count` sums, with the columns of each channel added up.
  template <typename Number>
  void keep(const Part& part, const Number* table, int count) const {
    Sums* kept = &sums[(part.sample * parts.bands + part.band) * norm.channels];
    const int pitch = parts.columns_differ ? kRun : 1;
    std::fill(kept + part.first, kept + part.last, Sums{});
    parts.for_each_column(part, [&](int64_t channel, int col) {
      for (int k = 0; k < count; ++k) kept[channel][k] += table[k * pitch + col];
    });
  }

  // The sums of samples [first, last) and channels [channel, channel + count).
  Sums total(int64_t first, int64_t last, int64_t channel, int64_t count = 1) const {
    Sums total{};
    for (int64_t band = first * parts.bands; band < last * parts.bands; ++band) {
      for (int64_t c = channel; c < channel + count; ++c) {
        for (int k = 0; k < kChannelEntries; ++k) total[k] += sums[band * norm.channels + c][k];
      }
    }
    return total;
  }

  // Calls visit(set, its first channel).
  void for_each_set(const Slab& slab, auto visit) const {
    int64_t set = parts.set_of(slab.sample, slab.first);
    for (int64_t c = slab.first; c < slab.last; c += parts.group_size) visit(set++, c);
  }

  // Calls use(tables), with those of the part.
  void with_tables(const Part& part, auto use) const {
    if (!parts.columns_differ) {
      const Set<Real>& set = sets[parts.set_of(part.sample, part.first)];
      return use({Varying::kNothing, set.entries, set.needs_exact ? set.exact : nullptr,
                  channels.table + part.first, channels.pitch});
    }
    const Set<Real>* set_of[kRun];
    bool needs_exact = false;
    for (int64_t c = part.first; c < part.last; ++c) {
      needs_exact |= (set_of[c - part.first] = &sets[parts.set_of(part.sample, c)])->needs_exact;
    }
    alignas(64) Real of_sets[kSetEntries][kRun] = {}, of_channels[kChannelEntries][kRun] = {};
    alignas(64) double exact[kExactEntries][kRun];
    if (needs_exact) std::fill_n(exact[0], kExactEntries * kRun, 0);
    parts.for_each_column(part, [&](int64_t channel, int col) {
      const Set<Real>& set = *set_of[channel - part.first];
      for (int k = 0; k < kSetEntries; ++k) of_sets[k][col] = set.entries[k];
      for (int k = 0; k < kChannelEntries; ++k) of_channels[k][col] = channels(k, channel);
      for (int k = 0; needs_exact && k < kExactEntries; ++k) exact[k][col] = set.exact[k];
    });
    use({Varying::kBoth, of_sets[0], needs_exact ? exact[0] : nullptr, of_channels[0], kRun});
  }
};

}  // namespace

template <typename Real>
void run(const NormForward<Real>& f, Threads threads) {
  if (sets_are_rows(f)) return run_rows(f, threads);
  constexpr int kRun = kRunOf<Real>;
  const Job<Real> job{f};
  const Parts<Real>& parts = job.parts;
  const auto measure = [&](const Part& part) {
    if (!f.measure) return;
    alignas(64) Real pivots[2 * kRun] = {};
    alignas(64) double sums[kMomentSums * kRun];
    parts.for_each_column(part, [&](int64_t channel, int col) {
      const Real* pivot = job.pivot(part.sample, channel);
      pivots[col] = pivot[0], pivots[col + (parts.columns_differ ? kRun : 1)] = pivot[1];
    });
    job.kernels.measure(f.x, part.span, parts.columns_differ, pivots, sums);
    job.keep(part, sums, kMomentSums);
  };
  const auto prepare = [&](const Slab& slab) {
    job.for_each_set(slab, [&](int64_t set, int64_t channel) {
      if (f.measure) {
        const auto sums = job.total(slab.sample, slab.sample + 1, channel, parts.group_size);
        write_moments(f, set, job.pivot(slab.sample, channel), sums.data(), parts.set_size());
      }
      job.sets[set].prepare(f, set, f.measure);
    });
  };
  const auto apply = [&](const Part& part) {
    if (!f.y) return;
    job.with_tables(part, [&](const Tables<Real>& t) { job.kernels.apply(f, part.span, t); });
  };
  parts.run(threads, [](const Slab&) {}, measure, prepare, apply);
}

template <typename Real>
void run(const NormBackward<Real>& b, Threads threads) {
  if (sets_are_rows(b)) return run_rows(b, threads);
  const Job<Real> job{b};
  const Parts<Real>& parts = job.parts;
  const auto prepare = [&](const Slab& slab) {
    job.for_each_set(slab,
                     [&](int64_t set, int64_t) { job.sets[set].prepare(b, set, !b.averages); });
  };
  const auto pull_back = [&](const Part& part) {
    alignas(64) Real sums[kChannelEntries * kRunOf<Real>];
    std::fill_n(sums, kChannelEntries * (parts.columns_differ ? kRunOf<Real> : 1), 0);
    job.with_tables(part, [&](const Tables<Real>& t) {
      job.kernels.pull_back(b, part.span, t, sums, nullptr);
    });
    job.keep(part, sums, kChannelEntries);
  };
  // g is the transposed weight times dz, so a set's sums follow from those of its channels.
  const auto average = [&](const Slab& slab) {
    job.for_each_set(slab, [&](int64_t set, int64_t first) {
      double averages[kAverages] = {};
      for (int64_t c = first; c < first + parts.group_size; ++c) {
        const auto sums = job.total(slab.sample, slab.sample + 1, c);
        for (int i = 0; i < 2; ++i) {
          for (int j = 0; j < 2; ++j) {
            const double weight = job.channels(kWeight + 2 * i + j, c);
            averages[j] += weight * sums[kBias + i];
            averages[2 + 2 * j] += weight * sums[kWeight + 2 * i];
            averages[3 + 2 * j] += weight * sums[kWeight + 2 * i + 1];
          }
        }
      }
      for (double& average : averages) average /= parts.set_size();
      job.sets[set].prepare_gradient(b.kind, b.averages ? b.averages + kAverages * set : averages);
    });
  };
  const auto correct = [&](const Part& part) {
    if (!b.dx) return;
    job.with_tables(part, [&](const Tables<Real>& t) { job.kernels.correct(b, part.span, t); });
  };
  parts.run(threads, prepare, pull_back, average, correct);
  for (int64_t c = 0; c < b.channels; ++c) {
    const auto sums = job.total(0, parts.samples, c);
    for (int k = 0; k < kChannelEntries; ++k) write_gradient(b, c, k, sums[k]);
  }
}

template void run(const NormForward<float>&, Threads);
template void run(const NormForward<double>&, Threads);
template void run(const NormBackward<float>&, Threads);
template void run(const NormBackward<double>&, Threads);

}  // namespace cplx
