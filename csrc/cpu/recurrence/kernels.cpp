// Takes a row of states through the steps, a tile of steps at a time.
#include "kernels.h"

#include "../simd/access.h"
#include "../simd/prefetch.h"

namespace cplx::CPLX_UNIT {
namespace {

using Scan = Recurrence<Real>;

constexpr int kTileSteps = 32, kVectors = kScanColumns / kLanes;
// Sequences whose elements lie apart are first gathered into rows of this many.
constexpr int kGathered = 16;

// a h + x.
CPLX_INLINE Complex advance(Complex a, Complex h, Complex x) {
  return {fma(a.re, h.re, fma(-a.im, h.im, x.re)), fma(a.re, h.im, fma(a.im, h.re, x.im))};
}

bool suits_lanes(const View& view) { return view.col_stride == 2 || view.col_stride == 0; }

// Between a tile and where it lies, which is `place`. The next tile's lines are fetched meanwhile.
template <bool kInward>
void copy(View place, Real* tile, int rows, int cols) {
  const int64_t step = place.row_stride;
  const int rows_a_line = at_least(1, kLineReals / at_least(1, step < 0 ? -step : step));
  for (int col = 0; col < cols; ++col) {
    Real *p = place.data + col * place.col_stride, *q = tile + 2 * col;
    for (int row = 0; row < rows; row += rows_a_line) prefetch(p, (row + kTileSteps) * step);
#pragma GCC unroll 8
    for (int row = 0; row < rows; ++row, p += step, q += 2 * kGathered) {
      __builtin_memcpy(kInward ? q : p, kInward ? p : q, 2 * sizeof(Real));
    }
  }
}

// An operand's tile, where it lies or else as a copy that lanes can read or write.
class Tile {
 public:
  Tile(const View& operand, int64_t row, int rows, int cols, bool is_input)
      : place_(offset(operand, 0, row, 0)), rows_(operand.row_stride ? rows : 1), cols_(cols) {
    view = place_;
    if (!view.data || suits_lanes(view)) return;
    view = {buffer_, 0, operand.row_stride ? 2 * kGathered : 0, 2, true, operand.conjugate};
    if (is_input) copy<true>(place_, buffer_, rows_, cols_);
  }

  void write_back() const {
    if (view.data == buffer_) copy<false>(place_, view.data, rows_, cols_);
  }

  View view;

 private:
  const View place_;
  const int rows_, cols_;
  alignas(64) Real buffer_[2 * kTileSteps * kGathered];
};

// Calls strip(part) for runs of columns that tiles can hold.
template <typename Strip>
void for_each_strip(const Scan& s, Strip strip) {
  const bool direct = suits_lanes(s.a) && suits_lanes(s.x) && suits_lanes(s.h) &&
                      suits_lanes(s.partner) && suits_lanes(s.products);
  const int width = direct ? kScanColumns : kGathered;
  for (int64_t col = 0; col < s.channels; col += width) {
    const auto at = [&](const View& view) { return offset(view, 0, 0, col); };
    strip(Scan{1, s.steps, at_most(width, s.channels - col), at(s.a), at(s.x), at(s.h),
               at(s.initial), at(s.partner), at(s.products), s.summed});
  }
}

void start(const Scan& s, Complex* states) {
  for (int col = 0; col < s.channels; col += kLanes) {
    states[col / kLanes] = s.initial.data ? read(s.initial, 0, col, s.channels - col) : Complex{};
  }
}

void scan_strip(const Scan& s) {
  const int cols = s.channels, vectors = ceil_div(cols, kLanes);
  Complex states[kVectors], totals[kVectors], sums[kVectors];
  start(s, states);
  for (int v = 0; v < vectors; ++v) totals[v] = sums[v] = Complex{};
  for (int64_t first = 0; first < s.steps; first += kTileSteps) {
    const int rows = at_most(kTileSteps, s.steps - first);
    const Tile inputs[] = {{s.a, first, rows, cols, true},
                           {s.x, first, rows, cols, true},
                           {s.partner, first, rows, cols, true}};
    const Tile outputs[] = {{s.h, first, rows, cols, false},
                            {s.summed ? View{} : s.products, first, rows, cols, false}};
    const View a = inputs[0].view, x = inputs[1].view, partner = inputs[2].view;
    const View h = outputs[0].view, products = outputs[1].view;
    for (int row = 0; row < rows; ++row) {
      for (int v = 0, col = 0; v < vectors; ++v, col += kLanes) {
        const auto fetched = [&](const View& view) __attribute__((always_inline)) {
          prefetch(view.data, (row + 4) * view.row_stride + 2 * col);
          return read(view, row, col, cols - col);
        };
        if (partner.data) {
          const Complex product = times_conjugate(states[v], fetched(partner));
          if (products.data) write(products, row, col, cols - col, product);
          sums[v] = sums[v] + product;
        }
        states[v] = advance(fetched(a), states[v], fetched(x));
        write(h, row, col, cols - col, states[v]);
      }
    }
    for (const Tile& output : outputs) output.write_back();
    for (int v = 0; s.summed && v < vectors; ++v) carry(totals[v], sums[v]);
  }
  for (int v = 0; s.summed && v < vectors; ++v) {
    write(s.products, 0, v * kLanes, cols - v * kLanes, totals[v] + sums[v]);
  }
}

void summarize_strip(const Scan& s) {
  // A product that has died away counts as 0 before it turns subnormal, which would be slow.
  constexpr Real kDead = by_width(0x1p-80, 0x1p-800);
  const int cols = s.channels, vectors = ceil_div(cols, kLanes);
  Complex states[kVectors], gains[kVectors];
  Vec peaks[kVectors];
  start(s, states);
  for (int v = 0; v < vectors; ++v) gains[v] = {splat(1), peaks[v] = Vec{}};
  for (int64_t first = 0; first < s.steps; first += kTileSteps) {
    const int rows = at_most(kTileSteps, s.steps - first);
    const Tile a(s.a, first, rows, cols, true), x(s.x, first, rows, cols, true);
    for (int row = 0; row < rows; ++row) {
      for (int v = 0, col = 0; v < vectors; ++v, col += kLanes) {
        const Complex factor = read(a.view, row, col, cols - col);
        states[v] = advance(factor, states[v], read(x.view, row, col, cols - col));
        const Complex gain = advance(factor, gains[v], Complex{});
        gains[v] = zero_where(abs(gain.re) + abs(gain.im) < kDead, gain);
        peaks[v] = no_less_than(peaks[v], norm(factor));
      }
    }
  }
  for (int v = 0, col = 0; v < vectors; ++v, col += kLanes) {
    // Factors above 1 might have revived it.
    const Ints lost = (gains[v].re == 0) & (gains[v].im == 0) & (peaks[v] > Real(1.001));
    gains[v].re = lost ? splat(__builtin_nan("")) : gains[v].re;
    write(s.h, 0, col, cols - col, states[v]), write(s.products, 0, col, cols - col, gains[v]);
  }
}

void scan(const Scan& s) { for_each_strip(s, scan_strip); }
void summarize(const Scan& s) { for_each_strip(s, summarize_strip); }

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(RecurrenceKernels) = {CPLX_UNIT::scan, CPLX_UNIT::summarize};
}
