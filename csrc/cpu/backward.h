// The activation's derivative, and the gradients of the bias and the parameter, in one pass.
#pragma once

#include "access.h"
#include "activations.h"

namespace cplx {
namespace {

template <typename F>
__attribute__((noinline)) void backward_with(const ActivationBackward<float>& b, const Block& block,
                                             float* sums, int64_t sums_pitch) {
  // Columns are summed in batches of rows, so that rounding errors grow slowly with the height.
  constexpr int kBatchRows = 64;
  struct Sum {
    Complex dz;
    Vec dparameter;
  };
  Sum batch[kStreamCols / kLanes];
  Vec parameters[kStreamCols / kLanes];

  const auto at_block = [&](const View& v) { return offset(v, block.group, block.row, block.col); };
  const View grad = at_block(b.grad), saved = at_block(b.saved), dz = at_block(b.dz);
  const View parameter = at_block(b.parameter);
  const int cols = block.cols, vectors = ceil_div(cols, kLanes);
  for (int v = 0; v < vectors; ++v) {
    parameters[v] = parameter.data ? read(parameter, 0, v * kLanes, cols - v * kLanes).re : Vec{};
  }
  Arguments arguments{splat(b.constants[0]), splat(b.constants[1]), Vec{}, Vec{}};

  for (int64_t first = 0; first < block.rows; first += kBatchRows) {
    for (int v = 0; v < vectors; ++v) batch[v] = Sum{};
    const int64_t last = at_most(block.rows, first + kBatchRows);
    for (int64_t row = first; row < last; ++row) {
      for (int v = 0; v < vectors; ++v) {
        const int col = v * kLanes, left = cols - col;
        arguments.parameter = parameters[v];
        const Complex d =
            F::backward(read(grad, row, col, left), read(saved, row, col, left), arguments);
        write(dz, row, col, left, d);
        batch[v].dz = batch[v].dz + d;
        if constexpr (__is_same(F, ModRelu)) batch[v].dparameter += arguments.dparameter;
      }
    }
    for (int v = 0; v < vectors; ++v) {
      float* sum = sums + v * kLanes;
      for (const Vec part : {batch[v].dz.re, batch[v].dz.im, batch[v].dparameter}) {
        store(sum, first == 0 ? part : load(sum) + part);
        sum += sums_pitch;
      }
    }
  }
}

inline void vector_backward(const ActivationBackward<float>& b, const Block& block, float* sums,
                            int64_t sums_pitch) {
  with_activation(b.activation,
                  [&]<typename F>(F) { backward_with<F>(b, block, sums, sums_pitch); });
}

}  // namespace
}  // namespace cplx
