// Max pooling by modulus, and its gradient.
#include <algorithm>
#include <utility>

#include "checks.h"
#include "cpu/pool/api.h"

namespace {

using cplx::PoolAxis;

struct Case {
  const char* name;
  int64_t planes, inner;
  PoolAxis axes[3];
  bool ties = false;
};

PoolAxis axis(int64_t size, int64_t taps, int64_t stride, int64_t padding = 0,
              int64_t dilation = 1) {
  const int64_t windows = (size + 2 * padding - dilation * (taps - 1) - 1) / stride + 1;
  return {size, windows, taps, stride, padding, dilation};
}

// The pixels of each window, in ascending order.
std::vector<std::vector<int64_t>> windows_of(const Case& c) {
  std::vector<std::vector<int64_t>> windows = {{0}};
  for (const PoolAxis& a : c.axes) {
    for (const auto& outer : std::exchange(windows, {})) {
      for (int64_t w = 0; w < a.windows; ++w) {
        auto& window = windows.emplace_back();
        for (const int64_t pixel : outer) {
          for (int64_t t = 0; t < a.taps; ++t) {
            const int64_t i = w * a.stride + t * a.dilation - a.padding;
            if (i >= 0 && i < a.size) window.push_back(pixel * a.size + i);
          }
        }
      }
    }
  }
  return windows;
}

void check_case(const Case& c) {
  const auto windows = windows_of(c);
  const int64_t size = c.axes[0].size * c.axes[1].size * c.axes[2].size, count = windows.size();
  auto x = Stack<float>::random(c.planes, size, c.inner);
  for (int64_t i = 0; c.ties && i < x.size(); ++i) {
    x.set(i, {std::round(random_normal()), std::round(random_normal())});
  }
  const auto grad = Stack<float>::random(c.planes, count, c.inner);
  const Values xs = x.values(), grads = grad.values();
  Values want_y, want_pixels, want_dx(x.size());
  for (int64_t i = 0; i < grad.size(); ++i) {
    const auto at = [&](int64_t pixel) {
      return (i / c.inner / count * size + pixel) * c.inner + i % c.inner;
    };
    const int64_t best = std::ranges::max(windows[i / c.inner % count], {},
                                          [&](int64_t pixel) { return norm(xs[at(pixel)]); });
    want_y.push_back(xs[at(best)]), want_pixels.push_back(best);
    want_dx[at(best)] += grads[i];
  }

  on_each_set("pooling", c.name, [&] {
    const Stack<float> y(c.planes, count, c.inner), dx(c.planes, size, c.inner);
    std::vector<int64_t> pixels(y.size(), -1);
    cplx::run(cplx::MaxPool{c.planes,
                            c.inner,
                            {c.axes[0], c.axes[1], c.axes[2]},
                            x.data(),
                            y.data(),
                            pixels.data()},
              kThreads);
    check("y", y, want_y, kExactly);
    compare("pixels", Values(pixels.begin(), pixels.end()), want_pixels, false, kExactly);
    cplx::run(cplx::MaxPoolBackward{c.planes, size, count, c.inner, grad.data(), pixels.data(),
                                    dx.data()},
              kThreads);
    check("dx", dx, want_dx);
  });
}

}  // namespace

void check_pooling() {
  const Case cases[] = {
      {"one axis", 3, 1, {{}, {}, axis(37, 3, 2, 1)}},
      {"two axes", 5, 1, {{}, axis(9, 2, 2), axis(15, 2, 2)}},
      {"three axes, dilated", 2, 1, {axis(4, 2, 1), axis(7, 2, 2, 1, 2), axis(9, 3, 1, 1, 2)}},
      {"channels last", 2, 7, {{}, axis(7, 3, 2, 1), axis(9, 3, 2, 1)}},
      {"ties", 2, 1, {{}, axis(7, 3, 1, 1), axis(11, 3, 2, 1)}, true},
      {"ties, channels last", 2, 5, {{}, axis(7, 3, 1, 1), axis(11, 3, 2, 1)}, true},
  };
  for (const Case& c : cases) check_case(c);
}
