// Plans a convolution whose result is an image: a product of the weight's rows with patches.
// Whatever decides the order of a sum depends on the shapes alone, never on the thread count.
#include "weights.h"

namespace cplx {
namespace {

// Two tiles of any instruction set divide this.
constexpr int64_t kRowMultiple = 24;

template <typename Real>
class ImagePlan {
 public:
  ImagePlan(const Convolution<Real>& c, Threads threads)
      : c_(c),
        transposed_(c.result == kWide),
        image_(c.operands[transposed_ ? kNarrow : kWide]),
        source_channels_(transposed_ ? c.narrow_channels : c.wide_channels),
        channels_(transposed_ ? c.wide_channels : c.narrow_channels),
        channels_last_(!has_dense_rows(image_)),
        threads_(threads) {}

  Layout choose_layout() const {
    Layout layout(c_.batch, c_.axes, transposed_);
    const DepthBlocks depth = depth_of(layout);
    const int64_t inner = layout.inner().phases;
    const int64_t lanes = kSumBytes / (2 * sizeof(Real) * inner * at_most(kRowMultiple, channels_));
    layout.choose(
        std::clamp<int64_t>(lanes / kSlack * kSlack, kSlack, kMostLanes), [&](const Layout& l) {
          const double tasks = ceil_div(channels_, most_rows(l, inner));
          const double sums = depth.thin ? 2 * round_up(l.lanes, kSlack) / 16 : product_cost(l);
          return l.blocks * crowding(3.0 * sizeof(Real) * l.channel_size * depth.channels_at_once) *
                 (double(channels_) * source_channels_ * l.taps * (sums + kWeightCost) +
                  tasks * (source_channels_ * l.packing_cost(channels_last_) + kTaskCost));
        });
    return layout;
  }

  double cost(const Layout& l) const {
    const double together = groups_at_once(c_.groups, channels_);
    const double weights = double(channels_) * source_channels_ * l.taps;
    const double vectors = weights * l.blocks * ceil_div(l.lanes, vector_lanes<Real>());
    const double products = vectors * (depth_of(l).thin ? 3.7 : takes_all_terms() ? 2.4 : 1.6);
    const double transposed =
        channels_last_ ? round_up(source_channels_ * together, 4) * l.channel_size : 0;
    const double packing = 0.28 * source_channels_ * l.packing_cost(channels_last_) +
                           (3 * transposed + 30 * l.lines() + 420 * l.copies) / together;
    const double results = double(channels_) * l.phases.size() * (3.6 * l.lanes + 150);
    const double tasks = ceil_div(channels_, most_rows(l, l.inner().phases));
    return c_.groups *
           (products + l.blocks * (tasks * packing + results) + weights * (transposed_ ? 12 : 4.5));
  }

  void run(const Layout& layout) const {
    const DepthBlocks depth = depth_of(layout);
    const int64_t inner = layout.inner().phases;
    std::unique_ptr<Real[]> rearranged;
    const std::vector<Phase<Real>> phases = phases_of(c_, layout, rearranged, threads_);
    const bool guarded = sizeof(Real) == 8 || c_.precision == Precision::kHighest;
    const bool with_sum =
        !depth.thin && takes_all_terms() && (!guarded || is_balanced(c_, layout.taps, threads_));
    // If all channels fit, the phases share one packing. Else it takes whole blocks of depth.
    const int64_t all = groups_at_once(c_.groups, channels_) * source_channels_;
    const int64_t fit = channels_that_fit<Real>(layout.channel_size);
    const int64_t wanted = phases.size() > 1 || all > source_channels_ ? fit : at_most(fit, 16);
    const int64_t capacity =
        all <= wanted ? all : at_least(1, wanted / depth.channels_at_once) * depth.channels_at_once;
    const auto& kernels = active<ConvKernels<Real>>();
    for_each_block(
        layout, inner, {.capacity = capacity, .with_sum = with_sum}, kernels.direct_bytes,
        [&](ImageTask<Real>& task, Patches<Real>& source, int64_t block, void* workspace) {
          task.thin = depth.thin, task.channels_at_once = depth.channels_at_once;
          for (size_t phase = 0; phase < phases.size(); phase += inner) {
            task.phases = &phases[phase];
            if (aim(task, layout, block, phase / inner)) kernels.direct(task, source, workspace);
          }
        });
  }

 private:
  const Convolution<Real>& c_;
  const bool transposed_;
  const ViewOf<Real>& image_;
  const int64_t source_channels_, channels_;  // in each group
  const bool channels_last_;
  const Threads threads_;

  bool takes_all_terms() const {
    return image_.complex && c_.operands[kWeight].complex && !c_.real_part;
  }

  // The rows whose sums fit, with that many phases in the making at once.
  static int64_t most_rows(const Layout& l, int64_t phases) {
    const int64_t row_bytes = 2 * sizeof(Real) * round_up(l.lanes, kTileLanes) * phases;
    return at_least(1, kSumBytes / row_bytes / kRowMultiple) * kRowMultiple;
  }

  // Whole channels make a block of depth, in eights if they have to be transposed.
  int64_t channels_at_once(int64_t most) const {
    const int64_t step = channels_last_ && most >= 8 ? 8 : 1;
    return at_most(source_channels_,
                   even_piece(source_channels_, at_least(1, most / step * step), step));
  }

  // For each weight. A tile of one vector takes two thirds of the time of one of two.
  static double product_cost(const Layout& l) {
    const int64_t vectors = ceil_div(l.lanes, 16);
    return 1.5 * vectors + 0.5 * (vectors % 2);
  }

  // What overflows L2 costs more.
  static double crowding(double bytes) { return std::max(1.0, 0.75 + bytes / (4 * kPatchBytes)); }

  // Calls work(task, source, block, workspace) for each block and range of channels. A task takes
  // some groups, or some channels of one group.
  template <typename Work>
  void for_each_block(const Layout& layout, int64_t phases, Patches<Real> source,
                      int64_t workspace_bytes, const Work& work) const {
    const int64_t together = groups_at_once(c_.groups, channels_);
    // While a task multiplies one block it fetches the next, so it takes several if there are many.
    const int64_t in_a_row = std::clamp<int64_t>(layout.blocks / (8 * threads_.count), 1, 16);
    Grid grid{
        ceil_div(c_.groups, together),
        together > 1 ? Axis(1, 1, 1) : Axis(channels_, kRowMultiple, most_rows(layout, phases)),
        Axis(layout.blocks, 1, in_a_row)};
    // Cutting the rows repeats the packing, so it is only for threads that would have nothing to
    // do.
    if (grid.count() < 4 * threads_.count) grid.share_among(threads_.count);
    const int64_t pitch = round_up(layout.lanes, kSlack) + 16;
    const int64_t patches = patch_reals(source.capacity, layout.channel_size);
    source.image = image_, source.step = layout.inner().step,
    source.channel_size = layout.channel_size;

    for_each_task(grid.count(), threads_, [&](int64_t index) {
      const Block block = grid[index];
      const int64_t first = block.group * together * channels_ + block.row;
      const int64_t rows =
          at_most(c_.groups * channels_ - first, together > 1 ? together * channels_ : block.rows);
      const int64_t sums = 2 * pitch * phases * rows;
      Scratch scratch(workspace_bytes + (patches + sums) * sizeof(Real));
      Patches<Real> own = source;
      own.planes = scratch.take<Real>(patches);
      ImageTask<Real> task{.first = first,
                           .last = first + rows,
                           .source_channels = source_channels_,
                           .channels = channels_,
                           .phase_count = layout.inner().phases,
                           .epilogue = c_.epilogue,
                           .real_part = c_.real_part,
                           .sums = scratch.take<Real>(sums),
                           .sums_pitch = pitch};
      void* workspace = scratch.take<char>(workspace_bytes);
      thread_local std::vector<Segment> segments, next;
      layout.sources(block.col, next);
      for (int64_t i = block.col, end = i + block.cols; i < end; ++i) {
        segments.swap(next);
        i + 1 < end ? layout.sources(i + 1, next) : next.clear();
        Patches<Real> patches = own;
        patches.segments = all_of(segments), patches.next_segments = all_of(next);
        ImageTask<Real> each = task;
        work(each, patches, i, workspace);
      }
    });
  }

  // Points the task at the pixels of one phase of the outer axes. False if there are none.
  static bool aim(ImageTask<Real>& task, const Layout& layout, int64_t block, int64_t outer_phase) {
    thread_local std::vector<Segment> targets;
    task.lanes = layout.targets(block, outer_phase, targets);
    task.targets = all_of(targets);
    return task.lanes > 0;
  }

  // The most taps that a phase has.
  static int64_t phase_taps(const Layout& l) {
    int64_t taps = 1;
    for (const GridAxis& axis : l.axes) {
      const auto in_first = [&](const GridTap& tap) { return tap.phase == axis.taps[0].phase; };
      taps *= std::ranges::count_if(axis.taps, in_first);
    }
    return taps;
  }

  struct DepthBlocks {
    bool thin;
    int64_t channels_at_once;
  };

  DepthBlocks depth_of(const Layout& l) const {
    const int64_t taps = phase_taps(l), depth = source_channels_ * taps;
    // The thin kernel does not carry its sums, so it takes no long ones.
    const bool thin = depth < 16 || (channels_ <= 2 && depth <= 4096);
    return {thin, channels_at_once((thin ? kThinDepth : kPatchDepth) / taps)};
  }
};

}  // namespace

template <typename Real>
DirectPlan DirectImage<Real>::plan(const Convolution<Real>& c) {
  const ImagePlan<Real> image(c, {1});
  Layout layout = image.choose_layout();
  return {image.cost(layout), std::move(layout)};
}

template <typename Real>
void DirectImage<Real>::run(const Convolution<Real>& c, const Layout& layout, Threads threads) {
  ImagePlan<Real>(c, threads).run(layout);
}

template struct DirectImage<float>;
template struct DirectImage<double>;

}  // namespace cplx
