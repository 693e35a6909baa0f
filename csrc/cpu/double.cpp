// The activations of complex128, forward and backward, each in one pass.
#define CPLX_DOUBLE
#include "activations.h"

namespace cplx {
namespace {

CPLX_INLINE Complex read(const ViewOf<double>& row, int64_t col) {
  const double* p = row.data + col * row.col_stride;
  return {p[0], row.complex ? p[1] : 0};
}

template <typename F>
void forward_with(const ActivationForward& f, const Block& block) {
  Arguments arguments{f.constants[0], f.constants[1], 0, 0};
  const auto parameter = offset(f.parameter, block.group, 0, block.col);
  for (int64_t row = block.row; row < block.row + block.rows; ++row) {
    const double* z = offset(f.z, block.group, row, block.col).data;
    double* y = offset(f.y, block.group, row, block.col).data;
    for (int64_t col = 0; col < block.cols; ++col) {
      if constexpr (__is_same(F, ModRelu)) arguments.parameter = read(parameter, col).re;
      const Complex value = F::forward({z[2 * col], z[2 * col + 1]}, arguments);
      if (f.y.complex) {
        y[2 * col] = value.re, y[2 * col + 1] = value.im;
      } else {
        y[col] = value.re;
      }
    }
  }
}

template <typename F>
void backward_with(const ActivationBackward<double>& b, const Block& block, double* __restrict sums,
                   int64_t pitch) {
  Arguments arguments{b.constants[0], b.constants[1], 0, 0};
  const auto parameter = offset(b.parameter, block.group, 0, block.col);
  for (int64_t col = 0; col < block.cols; ++col) {
    sums[col] = sums[pitch + col] = sums[2 * pitch + col] = 0;
  }
  for (int64_t row = block.row; row < block.row + block.rows; ++row) {
    const auto grad = offset(b.grad, block.group, row, block.col);
    const auto saved = offset(b.saved, block.group, row, block.col);
    double* __restrict dz = offset(b.dz, block.group, row, block.col).data;
    for (int64_t col = 0; col < block.cols; ++col) {
      if constexpr (__is_same(F, ModRelu)) arguments.parameter = read(parameter, col).re;
      const Complex d = F::backward(read(grad, col), read(saved, col), arguments);
      dz[2 * col] = d.re, dz[2 * col + 1] = d.im;
      sums[col] += d.re, sums[pitch + col] += d.im;
      if constexpr (__is_same(F, ModRelu)) sums[2 * pitch + col] += arguments.dparameter;
    }
  }
}

}  // namespace

void activation_forward(const ActivationForward& f, const Block& block) {
  with_activation(f.activation, [&]<typename F>(F) { forward_with<F>(f, block); });
}

void activation_backward(const ActivationBackward<double>& b, const Block& block, double* sums,
                         int64_t pitch) {
  with_activation(b.activation, [&]<typename F>(F) { backward_with<F>(b, block, sums, pitch); });
}

}  // namespace cplx
