// Arithmetic on sizes and views, for drivers and kernels alike.
#pragma once

#include "../api.h"

#define CPLX_INLINE inline __attribute__((always_inline))

namespace cplx {

// One task: rows [row, row + rows) by columns [col, col + cols) of one group's result.
struct Block {
  int64_t group, row, col;
  int64_t rows, cols;
};

// Internal linkage: each instruction set compiles its own copy, and the linker must not merge an
// AVX-512 one into portable code.
namespace {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
constexpr int64_t at_most(int64_t limit, int64_t a) { return a < limit ? a : limit; }
constexpr int64_t at_least(int64_t limit, int64_t a) { return a > limit ? a : limit; }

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

template <typename Real>
ViewOf<Real> transposed(const ViewOf<Real>& v) {
  return {v.data, v.group_stride, v.col_stride, v.row_stride, v.complex, v.conjugate};
}

template <typename Real>
int parts(const ViewOf<Real>& view) {
  return view.complex ? 2 : 1;
}

template <typename Real>
bool has_dense_rows(const ViewOf<Real>& view) {
  return view.col_stride == parts(view);
}

// The epilogue with change(view) in the place of each of its views.
template <typename Real, typename Change>
EpilogueOf<Real> with_views(EpilogueOf<Real> e, Change change) {
  e.bias = change(e.bias), e.activation.parameter = change(e.activation.parameter);
  e.y = change(e.y), e.z = change(e.z);
  return e;
}

}  // namespace
}  // namespace cplx
