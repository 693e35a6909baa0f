// Plans a convolution whose result is an image: a product of the weight's rows with patches.
// Whatever decides the order of a sum depends on the shapes alone, never on the thread count.
#include <cmath>

#include "planning.h"

namespace cplx {
namespace {

// Every set's tile height divides this.
constexpr int64_t kRowMultiple = 12;

// As the packed product asks of its weight: in every channel, narrow or wide, the two parts are
// within a factor of 4 in norm. Three products are then as accurate as four.
template <typename Real>
bool is_balanced(const Convolution<Real>& c, int64_t taps) {
  const auto like = [](const double* squares) {
    return squares[0] <= 16 * squares[1] && squares[1] <= 16 * squares[0] &&
           std::isfinite(squares[0] + squares[1]);
  };
  const int64_t length = 2 * c.wide_channels * taps;
  const Real* row = c.operands[kWeight].data;
  std::vector<double> columns;
  double total = 0;
  for (int64_t group = 0; group < c.groups; ++group) {
    columns.assign(length, 0);
    for (int64_t channel = 0; channel < c.narrow_channels; ++channel, row += length) {
      double sums[8] = {};
      int64_t i = 0;
      const auto add = [&](int j) {
        const double square = double(row[i + j]) * row[i + j];
        sums[j] += square, columns[i + j] += square;
      };
      for (; i + 8 <= length; i += 8) {
        for (int j = 0; j < 8; ++j) add(j);
      }
      for (int j = 0; i + j < length; ++j) add(j);
      for (int j = 2; j < 8; ++j) sums[j % 2] += sums[j];
      if (!like(sums)) return false;
      total += sums[0];
    }
    for (int64_t first = 0; first < length; first += 2 * taps) {
      double sums[2] = {};
      for (int64_t i = 0; i < 2 * taps; ++i) sums[i % 2] += columns[first + i];
      if (!like(sums)) return false;
    }
  }
  return total > 1e-280;  // Squares that have underflowed prove nothing.
}

// The weight as each phase multiplies it. A transposed convolution's is rearranged into `copy`.
template <typename Real>
std::vector<Phase<Real>> phases_of(const Convolution<Real>& c, const Layout& layout,
                                   std::unique_ptr<Real[]>& copy) {
  const ViewOf<Real>& weight = c.operands[kWeight];
  const int64_t reals = parts(weight), row = c.wide_channels * layout.taps * reals;
  if (c.result == kWide) copy.reset(new Real[c.groups * c.narrow_channels * row]);
  Real* to = copy.get();
  std::vector<Phase<Real>> phases;
  for (const auto& [taps, places] : layout.phases) {
    ViewOf<Real> view{weight.data, 0, row, reals, weight.complex, weight.conjugate};
    if (copy) view.data = to, view.row_stride = c.narrow_channels * taps.size() * reals;
    phases.push_back({view, places.data(), int64_t(taps.size())});
    for (int64_t channel = 0; copy && channel < c.groups * c.wide_channels; ++channel) {
      const Real* from = weight.data + channel / c.wide_channels * c.narrow_channels * row +
                         channel % c.wide_channels * layout.taps * reals;
      for (int64_t narrow = 0; narrow < c.narrow_channels; ++narrow, from += row) {
        for (const int64_t tap : taps) {
          *to++ = from[tap * reals];
          if (weight.complex) *to++ = from[tap * reals + 1];
        }
      }
    }
  }
  return phases;
}

template <typename Real>
struct ImagePlan {
  int64_t source_channels, channels;
  bool channels_last;

  int64_t depth(const Layout& l) const {
    return source_channels *
           ceil_div(l.taps, l.axes[1].phases * l.axes[2].phases * l.inner().phases);
  }
  // The thin kernel does not carry its sums, so it takes no long ones.
  bool thin(const Layout& l) const { return depth(l) < 16 || (channels <= 2 && depth(l) <= 4096); }

  int64_t most_rows(const Layout& l) const {
    const int64_t row_bytes = 2 * sizeof(Real) * round_up(l.lanes, kSlack) * l.inner().phases;
    return at_least(1, kSumBytes / row_bytes / kRowMultiple) * kRowMultiple;
  }

  // The channels under one block of depth, which must be packed together.
  int64_t least_capacity(const Layout& l) const {
    int64_t taps = l.taps;
    for (const auto& phase : l.phases) taps = at_most(taps, phase.taps.size() ?: taps);
    return at_most(source_channels, kPatchDepth / taps + 2);
  }

  double cost(const Layout& l) const {
    const double rows = channels, weights = rows * source_channels * l.taps;
    const double tasks = ceil_div(channels, most_rows(l));
    const double sums = thin(l) ? 2 * round_up(l.lanes, kSlack) / 16 : 1.5 * ceil_div(l.lanes, 16);
    const double packing = tasks * source_channels * l.packing_cost(channels_last);
    const double bytes = 3.0 * sizeof(Real) * l.channel_size *
                         at_most(source_channels, kPatchDepth * source_channels / depth(l) + 2);
    return l.blocks * (weights * (sums + 0.6) + packing + tasks * 3000) *
           std::max(1.0, 0.75 + bytes / (4 * kPatchBytes));
  }
};

}  // namespace

template <typename Real>
void run_image(const Convolution<Real>& c, Threads threads) {
  const bool transposed = c.result == kWide;
  const ViewOf<Real>& image = c.operands[transposed ? kNarrow : kWide];
  const ImagePlan<Real> plan{transposed ? c.narrow_channels : c.wide_channels,
                             transposed ? c.wide_channels : c.narrow_channels,
                             !has_dense_rows(image)};
  const Layout& layout = cached_layout(c, image, [&] {
    Layout made(c.batch, c.axes, transposed);
    const int64_t row_bytes = 2 * sizeof(Real) * made.inner().phases;
    const int64_t lanes = kSumBytes / row_bytes / at_most(kRowMultiple, plan.channels);
    made.choose(std::clamp<int64_t>(lanes / kSlack * kSlack, kSlack, kMostLanes),
                [&](const Layout& l) { return plan.cost(l); });
    return made;
  });
  std::unique_ptr<Real[]> rearranged;
  const std::vector<Phase<Real>> phases = phases_of(c, layout, rearranged);
  const bool thin = plan.thin(layout),
             guarded = sizeof(Real) == 8 || c.precision == Precision::kHighest;
  const bool with_sum = !thin && image.complex && c.operands[kWeight].complex && !c.real_part &&
                        (!guarded || is_balanced(c, layout.taps));

  // A task takes some groups, or some channels of one group, for one block.
  const int64_t together = groups_at_once(c.groups, plan.channels);
  Grid grid{
      ceil_div(c.groups, together),
      together > 1 ? Axis(1, 1, 1) : Axis(plan.channels, kRowMultiple, plan.most_rows(layout)),
      Axis(layout.blocks, 1, 1)};
  threads = threads_for(work_of(c), threads);
  grid.share_among(threads.count);

  const auto& kernels = active<ConvKernels<Real>>();
  const int64_t capacity =
      at_most(together * plan.source_channels,
              at_least(round_up(plan.least_capacity(layout), plan.channels_last ? 8 : 1),
                       channels_that_fit<Real>(layout.channel_size)));
  const int64_t inner = layout.inner().phases, pitch = round_up(layout.lanes, kSlack) + 16;
  for_each_task(grid.count(), threads, [&](int64_t index) {
    const Block block = grid[index];
    const int64_t first = block.group * together * plan.channels + block.row;
    const int64_t last = at_most(c.groups * plan.channels,
                                 first + (together > 1 ? together * plan.channels : block.rows));
    const int64_t patches = patch_reals(capacity, layout.channel_size);
    const int64_t sums = 2 * pitch * inner * (last - first + 1);
    Scratch scratch(kernels.workspace_bytes + (patches + sums) * sizeof(Real));
    void* workspace = scratch.take<char>(kernels.workspace_bytes);

    thread_local std::vector<Segment> sources, targets;
    layout.sources(block.col, sources);
    Patches<Real> source{image,
                         layout.inner().step,
                         sources.data(),
                         int64_t(sources.size()),
                         layout.channel_size,
                         capacity,
                         scratch.take<Real>(patches),
                         with_sum};
    ImageTask<Real> task{.first = first,
                         .last = last,
                         .source_channels = plan.source_channels,
                         .channels = plan.channels,
                         .phase_count = inner,
                         .epilogue = c.epilogue,
                         .real_part = c.real_part,
                         .thin = thin,
                         .sums = scratch.take<Real>(sums),
                         .sums_pitch = pitch};
    for (size_t phase = 0; phase < phases.size(); phase += inner) {
      task.lanes = layout.targets(block.col, phase / inner, targets);
      task.phases = &phases[phase];
      task.targets = targets.data(), task.target_count = targets.size();
      if (task.lanes) kernels.image(task, source, workspace);
    }
  });
}

template <typename Real>
void run(const Convolution<Real>& c, Threads threads) {
  c.result == kWeight ? run_weight(c, threads) : run_image(c, threads);
}

template void run(const Convolution<float>&, Threads);
template void run(const Convolution<double>&, Threads);

}  // namespace cplx
