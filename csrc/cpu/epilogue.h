// The end of every product: bias, activation and the store, while the tile is still in L1.
#pragma once

#include "access.h"
#include "activations.h"

namespace cplx {
namespace {

// `sums` holds the tile's products, row after row, `pitch` vectors apart. The bias and the
// parameter are read from the tile's first row.
template <typename F>
__attribute__((noinline)) void finish_with(const Product& p, const Block& tile, const Complex* sums,
                                           int pitch) {
  const auto at_tile = [&](const View& v) { return offset(v, tile.group, tile.row, tile.col); };
  const View bias = at_tile(p.bias), parameter = at_tile(p.parameter);
  const View y = at_tile(p.y), z = at_tile(p.z);
  const int rows = tile.rows, cols = tile.cols;
  Arguments arguments{splat(p.constants[0]), splat(p.constants[1]), Vec{}, Vec{}};
  for (int col = 0; col < cols; col += kLanes, ++sums) {
    const int left = cols - col;
    const Complex shift = bias.data ? read(bias, 0, col, left) : Complex{};
    if (parameter.data) arguments.parameter = read(parameter, 0, col, left).re;
    for (int row = 0; row < rows; ++row) {
      const Complex value = sums[row * pitch] + shift;
      if (z.data) write(z, row, col, left, value);
      write(y, row, col, left, F::forward(value, arguments));
    }
  }
}

inline void finish(const Product& p, const Block& tile, const Complex* sums, int pitch) {
  with_activation(p.activation, [&]<typename F>(F) { finish_with<F>(p, tile, sums, pitch); });
}

}  // namespace
}  // namespace cplx
