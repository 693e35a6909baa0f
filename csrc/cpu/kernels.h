// What the driver needs from an instruction set: its block sizes and its single-threaded kernels.
#pragma once

#include "api.h"

#define CPLX_INLINE inline __attribute__((always_inline))

namespace cplx {

// One task: rows [row, row + rows) by columns [col, col + cols) of one group's result.
struct Block {
  int64_t group, row, col;
  int64_t rows, cols;
};

// A task of the blocked product is at most kBlockRows x kBlockCols. Its packed weights, three
// planes of kBlockDepth x kBlockCols, stay in L2 while strips of kStripRows rows of x pass by.
constexpr int kBlockRows = 768;
constexpr int kBlockCols = 256;
constexpr int kBlockDepth = 192;
constexpr int kStripRows = 48;

// Products with at most this many rows are not worth packing for.
constexpr int kSkinnyRows = 4;

// Tasks of the skinny product and of the backward pass are at most this wide.
constexpr int kStreamCols = 1024;

// A task of the per-mode product takes this much of p and of r at a time.
constexpr int kModeBlockP = 16;
constexpr int kModeBlockR = 64;
constexpr int kModeBlockModes = 512;
// Complex elements of `a` in such a block, over all its modes.
constexpr int kModeBlockElements = 1 << 16;

// Every thread has this much scratch memory, whatever the size of the problem.
constexpr int64_t kWorkspaceFloats = 1 << 20;

struct Kernels {
  const char* name;
  int tile_rows, tile_cols;
  void (*blocked_product)(const Product&, const Block&, float* workspace);
  void (*skinny_product)(const Product&, const Block&, float* workspace);
  // Writes the block's column sums: dz's real parts, its imaginary parts and the parameter's
  // gradient, `sums_pitch` apart.
  void (*activation_backward)(const ActivationBackward<float>&, const Block&, float* sums,
                              int64_t sums_pitch);
  // The block's rows are p, and its columns are modes.
  void (*modewise)(const Modewise&, const Block&, float* workspace);
};

extern const Kernels kernels_generic, kernels_avx2, kernels_avx512;

// Double precision has only the activations, in one scalar version.
void activation_forward(const ActivationForward&, const Block&);
void activation_backward(const ActivationBackward<double>&, const Block&, double* sums,
                         int64_t sums_pitch);

const Kernels& active_kernels();
bool has_bfloat16_dot();
float* thread_workspace();

// Internal linkage, here and in every kernel header: each instruction set compiles its own copy,
// and the linker must not merge an AVX-512 one into the portable unit.
namespace {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
constexpr int64_t at_most(int64_t limit, int64_t a) { return a < limit ? a : limit; }

// The size, a multiple of `step`, that cuts `total` into as few even pieces as `limit` allows.
constexpr int64_t even_piece(int64_t total, int64_t limit, int64_t step) {
  return total == 0 ? step : round_up(ceil_div(total, ceil_div(total, limit)), step);
}

template <typename Real>
ViewOf<Real> offset(ViewOf<Real> view, int64_t group, int64_t row, int64_t col) {
  if (view.data) {
    view.data += group * view.group_stride + row * view.row_stride + col * view.col_stride;
  }
  return view;
}

inline View transposed(const View& v) {
  return {v.data, v.group_stride, v.col_stride, v.row_stride, v.complex, v.conjugate};
}

inline int element_floats(const View& view) { return view.complex ? 2 : 1; }
inline bool has_dense_rows(const View& view) { return view.col_stride == element_floats(view); }

}  // namespace
}  // namespace cplx
