// Hands rows of windows to threads, each with the rows of the input that it covers.
#include <vector>

#include "../runtime/tasks.h"
#include "kernels.h"

namespace cplx {
namespace {

// Calls visit(position) for the taps of a window that are not in the padding.
void for_each_tap(const PoolAxis& axis, int64_t window, auto visit) {
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const int64_t position = window * axis.stride - axis.padding + tap * axis.dilation;
    if (position >= 0 && position < axis.size) visit(position);
  }
}

std::vector<Tap> taps_of(const PoolAxis& axis) {
  std::vector<Tap> taps;
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const int64_t first = tap * axis.dilation - axis.padding;
    const auto windows_before = [&](int64_t position) {
      return at_most(axis.windows, ceil_div(at_least(0, position - first), axis.stride));
    };
    taps.push_back({first, windows_before(0), windows_before(axis.size)});
  }
  return taps;
}

}  // namespace

void run(const MaxPool& p, Threads threads) {
  const PoolAxis &deep = p.axes[0], &high = p.axes[1], &wide = p.axes[2];
  const int64_t length = wide.size * p.inner, reads = length * deep.taps * high.taps;
  const int64_t outputs = wide.windows * p.inner;
  const Axis rows(p.planes * deep.windows * high.windows, 1, ceil_div(1 << 15, reads));
  const std::vector<Tap> taps = taps_of(wide);
  const auto pool_row = active<PoolKernels<float>>().pool_row;
  threads = threads_for(4.0 * kWorkPerAccess * rows.size * reads, threads);
  for_each_task(rows.pieces, threads, [&](int64_t task) {
    std::vector<int64_t> starts, scratch(length);
    const int64_t first = rows.start(task), last = rows.start(task + 1);
    int64_t h = first % high.windows, d = first / high.windows % deep.windows;
    int64_t plane = first / high.windows / deep.windows;
    for (int64_t row = first; row < last; ++row) {
      starts.clear();
      for_each_tap(deep, d, [&](int64_t i) {
        for_each_tap(high, h,
                     [&](int64_t j) { starts.push_back((i * high.size + j) * wide.size); });
      });
      pool_row(wide, p.inner,
               {p.x + 2 * plane * deep.size * high.size * length, starts.data(), std::ssize(starts),
                taps.data(), scratch.data(), p.y + 2 * row * outputs, p.pixels + row * outputs});
      if (++h == high.windows) h = 0, ++d;
      if (d == deep.windows) d = 0, ++plane;
    }
  });
}

// A task owns a range of a plane's pixels, and adds the windows that chose those, in their order.
// Where planes are too few to be the tasks, a first pass finds which runs of windows reach where.
void run(const MaxPoolBackward& b, Threads threads) {
  const int64_t elements = b.size * b.inner, inner = b.inner;
  threads = threads_for(2.0 * kWorkPerAccess * b.planes * elements, threads);
  const bool whole = b.planes % threads.count == 0 || b.planes >= 4 * threads.count;
  const Axis planes(b.planes, 1, whole ? ceil_div(1 << 14, elements) : 1);
  const Axis pixels(b.size, 1, whole ? b.size : ceil_div(b.size * b.planes, 4 * threads.count));
  const Axis runs(b.windows, 1, at_least(1, whole ? b.windows : b.windows / (8 * pixels.pieces)));
  const auto start_of = [&](int64_t plane, int64_t run) {
    return (plane * b.windows + runs.start(run)) * inner;
  };
  std::vector<std::pair<int64_t, int64_t>> reaches(whole ? 0 : b.planes * runs.pieces);
  for_each_task(reaches.size(), threads, [&](int64_t task) {
    const int64_t plane = task / runs.pieces, run = task % runs.pieces;
    int64_t least = INT64_MAX, most = -1;
    for (int64_t i = start_of(plane, run), end = start_of(plane, run + 1); i < end; ++i) {
      least = at_most(least, b.pixels[i]), most = at_least(most, b.pixels[i]);
    }
    reaches[task] = {least, most};
  });
  const Grid grid{1, planes, pixels};
  for_each_task(grid.count(), threads, [&](int64_t task) {
    const Block block = grid[task];
    for (int64_t plane = block.row; plane < block.row + block.rows; ++plane) {
      float* dx = b.dx + 2 * plane * elements;
      std::fill_n(dx + 2 * block.col * inner, 2 * block.cols * inner, 0.0f);
      for (int64_t run = 0; run < runs.pieces; ++run) {
        if (!whole) {
          const auto [least, most] = reaches[plane * runs.pieces + run];
          if (most < block.col || least >= block.col + block.cols) continue;
        }
        const int64_t end = start_of(plane, run + 1);
        for (int64_t i = start_of(plane, run), c = 0; i < end; ++i, c = c + 1 < inner ? c + 1 : 0) {
          if (uint64_t(b.pixels[i]) - block.col >= uint64_t(block.cols)) continue;
          float* to = dx + 2 * (b.pixels[i] * inner + c);
          const float re = to[0] + b.grad[2 * i], im = to[1] + b.grad[2 * i + 1];
          to[0] = re, to[1] = im;
        }
      }
    }
  });
}

}  // namespace cplx
