// The per-mode product. Every mode is a small matrix product of its own, so lanes run over modes,
// and the operands are read once, in the order that they lie in memory.
#include "kernels.h"

#include "../simd/access.h"
#include "../simd/prefetch.h"

namespace cplx::CPLX_UNIT {
namespace {

constexpr int kModeTileP = kTileRows >= 12 ? 4 : 2, kModeTileQ = 2;

// A range of modes, as the evenly strided runs that it has in one operand.
class ModeRuns {
 public:
  ModeRuns(const ModeView<Real>& operand, const int64_t* sizes, int64_t first, int modes)
      : operand_(operand.matrix), modes_(modes) {
    // Outer axes that carry on where the inner ones end lengthen the run.
    const int64_t* strides = operand.mode_strides;
    stride_ = strides[kModeAxes - 1];
    int64_t length = 1;
    for (int axis = kModeAxes - 1; axis >= 0; --axis) {
      if (length == 1) stride_ = strides[axis];
      if (sizes[axis] != 1 && strides[axis] != length * stride_) break;
      length *= sizes[axis];
    }
    for (int64_t mode = first; mode < first + modes; mode += runs_[count_++].length) {
      runs_[count_] = {0, int(at_most(first + modes - mode, length - mode % length))};
      int64_t rest = mode;
      for (int axis = kModeAxes - 1; axis >= 0; rest /= sizes[axis--]) {
        runs_[count_].start += rest % sizes[axis] * strides[axis];
      }
    }
  }

  // Copies the modes of element (row, col) to `packed`, `pitch` apart from vector to vector.
  void pack(int64_t row, int64_t col, Complex* packed, int pitch) const {
    const int modes = modes_;
    Real joined[2 * (kModeBlockModes + kLanes)];
    View source = run(row, col, 0);
    if (count_ > 1) {
      source = {joined, 0, 0, parts(source), source.complex};
      for (int i = 0, done = 0; i < count_; done += runs_[i++].length) {
        const View piece = run(row, col, i);
        for (int mode = 0; mode < runs_[i].length; mode += kLanes) {
          write(source, 0, done + mode, kLanes, read(piece, 0, mode, runs_[i].length - mode));
        }
      }
    }
    for (int mode = 0; mode < modes; mode += kLanes, packed += pitch) {
      *packed = read(source, 0, mode, modes - mode);
    }
  }

  void prefetch(int64_t row, int64_t col) const {
    for (int i = 0; i < count_; ++i) {
      for (Lines lines(run(row, col, i), 1, runs_[i].length); !lines.done();) lines.fetch_one();
    }
  }

 private:
  View run(int64_t row, int64_t col, int i) const {
    Real* start = offset(operand_, 0, row, col).data + runs_[i].start;
    return {start, 0, 0, stride_, operand_.complex, operand_.conjugate};
  }

  View operand_;
  int modes_, count_ = 0;
  int64_t stride_;
  struct {
    int64_t start;
    int length;
  } runs_[kModeBlockModes];
};

using ModeTile = Complex[kModeTileP][kModeTileQ];

// Eq. 11 lane by lane, without the terms of a real operand's imaginary part.
template <bool kComplexA, bool kComplexB>
__attribute__((noinline)) void mode_tile(const Complex* a, const Complex* b, int depth,
                                         ModeTile& out) {
  constexpr int kSize = kModeTileP * kModeTileQ;
  Vec re[kSize] = {}, im[kSize] = {};
  for (int r = 0; r < depth; ++r, a += kModeTileP, b += kModeTileQ) {
#pragma GCC unroll 8
    for (int i = 0; i < kSize; ++i) {
      const Complex &x = a[i / kModeTileQ], &w = b[i % kModeTileQ];
      re[i] = fma(x.re, w.re, re[i]);
      if constexpr (kComplexA && kComplexB) re[i] = fma(-x.im, w.im, re[i]);
      if constexpr (kComplexA) im[i] = fma(x.im, w.re, im[i]);
      if constexpr (kComplexB) im[i] = fma(x.re, w.im, im[i]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kSize; ++i) out[i / kModeTileQ][i % kModeTileQ] = {re[i], im[i]};
}

void modewise(const Modewise<Real>& m, const Block& block, void* workspace) {
  const auto multiply = !m.a.matrix.complex   ? mode_tile<false, true>
                        : !m.b.matrix.complex ? mode_tile<true, false>
                                              : mode_tile<true, true>;
  const int rows = block.rows, padded_rows = round_up(rows, kModeTileP);
  const int modes = block.cols, vectors = ceil_div(modes, kLanes);
  const ModeRuns a(m.a, m.mode_sizes, block.col, modes), b(m.b, m.mode_sizes, block.col, modes);

  for (int64_t first = 0; first < m.r; first += kModeBlockR) {
    // a is packed as [vector][tile of p][r][p], and b as [vector][r][q]. The odd pitches spread
    // the vectors of one element over the cache's sets.
    const int depth = at_most(kModeBlockR, m.r - first);
    const int a_pitch = padded_rows * depth + 1, b_pitch = kModeTileQ * depth + 1;
    Complex* packed_a = static_cast<Complex*>(workspace);
    Complex* packed_b = packed_a + vectors * a_pitch;
    for (int p = 0; p < padded_rows; ++p) {
      Complex* tile = packed_a + p / kModeTileP * kModeTileP * depth + p % kModeTileP;
      for (int r = 0; r < depth; ++r) {
        a.pack(block.row + at_most(rows - 1, p), first + r, tile + r * kModeTileP, a_pitch);
      }
    }

    for (int64_t q = 0; q < m.q; q += kModeTileQ) {
      const int cols = at_most(kModeTileQ, m.q - q);
      for (int r = 0; r < depth; ++r) {
        for (int j = 0; j < kModeTileQ; ++j) {
          constexpr int kAhead = 4;
          const int64_t ahead_q = q + j + (r + kAhead) / depth * kModeTileQ;
          if (ahead_q < m.q) b.prefetch(first + (r + kAhead) % depth, ahead_q);
          b.pack(first + r, q + at_most(cols - 1, j), packed_b + r * kModeTileQ + j, b_pitch);
        }
      }
      for (int p = 0; p < rows; p += kModeTileP) {
        for (int v = 0; v < vectors; ++v) {
          ModeTile sums;
          multiply(packed_a + v * a_pitch + p * depth, packed_b + v * b_pitch, depth, sums);
          const int64_t mode = block.col + v * kLanes;
          const int left = modes - v * kLanes;
          for (int i = 0; i < at_most(kModeTileP, rows - p); ++i) {
            const View row{offset(m.out, 0, block.row + p + i, q).data, 0, m.out.col_stride,
                           parts(m.out), m.out.complex};
            for (int j = 0; j < cols; ++j) {
              write(row, j, mode, left, first ? read(row, j, mode, left) + sums[i][j] : sums[i][j]);
            }
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(ModewiseKernels) = {CPLX_UNIT::modewise};
}
