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

void run(const MaxPoolBackward& b, Threads threads) {
  const int64_t elements = b.size * b.inner, inner = b.inner;
  const Axis planes(b.planes, 1, ceil_div(1 << 14, elements));
  threads = threads_for(2.0 * kWorkPerAccess * b.planes * elements, threads);
  for_each_task(planes.pieces, threads, [&](int64_t task) {
    for (int64_t plane = planes.start(task), last = planes.start(task + 1); plane < last; ++plane) {
      float* dx = b.dx + 2 * plane * elements;
      std::fill_n(dx, 2 * elements, 0.0f);
      const int64_t first = plane * b.windows * inner, end = first + b.windows * inner;
      for (int64_t i = first, c = 0; i < end; ++i, c = c + 1 < inner ? c + 1 : 0) {
        if (uint64_t(b.pixels[i]) >= uint64_t(b.size)) continue;
        float* to = dx + 2 * (b.pixels[i] * inner + c);
        const float re = to[0] + b.grad[2 * i], im = to[1] + b.grad[2 * i + 1];
        to[0] = re, to[1] = im;
      }
    }
  });
}

}  // namespace cplx
