// A depthwise convolution whose lanes run over channels. Unlike the direct route it computes no
// halo and skips the padding, so it suits small images and large windows.
#include "../conv/planning.h"
#include "kernels.h"

namespace cplx {
namespace {

struct BoxAxis {
  int64_t source, target, offset, stride, dilation, taps;
  int64_t margin;  // of zeros
  Axis boxes;

  BoxAxis(const SpatialAxis& a, bool transposed, int64_t abreast, int64_t longest)
      : source(transposed ? a.narrow : a.wide),
        target(transposed ? a.wide : a.narrow),
        offset(transposed ? a.padding : -a.padding),
        stride(a.stride),
        dilation(transposed ? -a.dilation : a.dilation),
        taps(a.taps),
        margin((abreast - 1) * a.stride),
        boxes(target, abreast, longest) {}

  int64_t longest() const { return ceil_div(boxes.steps(), boxes.pieces) * boxes.step; }
  int64_t span(int64_t results) const {
    return (results - 1) * stride + (taps - 1) * std::abs(dilation) + 1;
  }
  int64_t most_cells() const { return at_most(source, span(longest())) + 2 * margin; }

  // The pixels that a box reads, between margins, and where its results meet them.
  std::pair<Progression, Meeting> sources(int64_t first, int64_t count) const {
    const int64_t corner = first * stride + offset,
                  start = corner + at_most(0, (taps - 1) * dilation);
    const int64_t low = at_least(0, start),
                  cells = at_least(0, at_most(source, start + span(count)) - low);
    return {{low - margin, 1, margin, margin + cells, cells + 2 * margin},
            {corner - low + margin, stride, dilation, taps}};
  }

  // The share of taps that meet a pixel, summed over the results.
  double terms() const {
    return target *
           std::min(double(source + margin) / std::abs(dilation) + 1,
                    taps - double(offset) * offset /
                               (double(target) * stride * std::abs(dilation) + std::abs(offset)));
  }
};

struct Boxes {
  BoxAxis down, across;
  int64_t width = active<TileKernels<float>>().width;

  explicit Boxes(const Convolution<float>& c)
      : down(c.axes[1], c.result == kWide, 1, 32),
        across(c.axes[2], c.result == kWide, kAbreast, 64) {}

  int64_t window_floats() const { return down.taps * across.taps * 2 * width; }
  int64_t source_pitch() const { return (across.most_cells() | 1) * 2 * width; }
  int64_t target_pitch() const { return (across.longest() | 1) * 2 * width; }
  double floats() const {
    return window_floats() + double(down.most_cells()) * source_pitch() +
           down.longest() * target_pitch();
  }
};

}  // namespace

double depthwise_cost(const Convolution<float>& c) {
  const bool strided = c.axes[1].stride > 1 || c.axes[2].stride > 1;
  if (c.wide_channels > 1 || c.narrow_channels > 1 || c.result == kWeight ||
      (c.result == kWide && strided) || c.axes[0] != SpatialAxis{}) {
    return kNever;
  }
  const Boxes b(c);
  if (b.floats() * sizeof(float) > kWorkspaceBytes) return kNever;
  const double steps = b.across.boxes.steps(), boxes = b.down.boxes.pieces * b.across.boxes.pieces;
  const double step =
      b.down.terms() * (11.5 * b.across.terms() / b.across.target + 10) + 100 * b.down.target;
  const double box = 13 * b.down.most_cells() * b.across.most_cells() + 400;
  return c.batch * ceil_div(c.groups, b.width / 2) * (steps * step + boxes * box);
}

void run_depthwise(const Convolution<float>& c, Threads threads) {
  const Boxes b(c);
  const auto& kernels = active<TileKernels<float>>();
  const int64_t blocks = ceil_div(c.groups, b.width), taps = b.down.taps * b.across.taps;
  const Grid grid{c.batch * blocks, b.down.boxes, b.across.boxes};
  ViewOf<float> windows = c.operands[kWeight];
  windows.row_stride = 2 * taps, windows.col_stride = 2;
  for_each_task(grid.count(), threads, [&](int64_t i) {
    const Block box = grid[i];
    const int64_t sample = box.group / blocks, channel = box.group % blocks * b.width;
    const int channels = at_most(b.width, c.groups - channel);
    auto [rows, down] = b.down.sources(box.row, box.rows);
    const auto [cols, across] = b.across.sources(box.col, box.cols);
    rows.first *= b.across.source, rows.step *= b.across.source;

    Scratch scratch(kWorkspaceBytes);
    const Strip window{scratch.take<float>(b.window_floats()),
                       0,
                       channels,
                       {0, 0, 0, 1, 1},
                       {0, 1, 0, taps, taps}};
    const Strip source{scratch.take<float>(rows.count * b.source_pitch()), b.source_pitch(),
                       channels, rows, cols};
    const Strip target{scratch.take<float>(box.rows * b.target_pitch()),
                       b.target_pitch(),
                       channels,
                       {box.row * b.across.target, b.across.target, 0, box.rows, box.rows},
                       {box.col, 1, 0, box.cols, box.cols}};
    kernels.gather(offset(windows, 0, channel, 0), window, 1);
    kernels.gather(offset(c.operands[c.result == kWide ? kNarrow : kWide], sample, channel, 0),
                   source, 1);
    active<DepthwiseKernels<float>>().convolve(source, window.cells, down, across, target);
    kernels.scatter(c.epilogue, sample, channel, target);
  });
}

}  // namespace cplx
