// The end of every op: bias, activation and the store, while the values are still in L1.
//
// Values wait in a small array, the stage, for one call of the activation's loop. So a formula is
// compiled once, however many ops end in it.
#pragma once

#include "../simd/access.h"

namespace cplx::CPLX_UNIT {

using Activation = ActivationOf<Real>;
using Epilogue = EpilogueOf<Real>;

// Vectors in a stage.
constexpr int kStage = 24;

// The coefficients of a stage's vectors: one for each, or with a step of 0 the same for all.
struct Coefficients {
  const Complex* first;
  int step;
  const Complex& operator[](int i) const { return first[i * step]; }
};

CPLX_INLINE Complex constants_of(const Activation& activation) {
  return {splat(activation.constants[0]), splat(activation.constants[1])};
}

// Replaces `count` vectors of z by the activation's values.
void activate(int formula, Complex* values, int count, Coefficients coefficients);

// Replaces `count` vectors of the output's gradient by those of z. Adds the coefficients' gradients
// to `dcoefficients`, vector by vector, unless that is null.
void pull_back(int formula, Complex* grads, const Complex* saved, int count,
               Coefficients coefficients, Complex* dcoefficients);

// The same two straight from memory to memory, so that arithmetic overlaps with the transfers. Each
// operand is `count` whole vectors of adjacent complex numbers.
void activate_stream(int formula, const Real* z, Real* y, int count, const Complex& coefficients);
void pull_back_stream(int formula, const Real* grad, const Real* saved, Real* dz, int count,
                      const Complex& coefficients);

// A stage of the derivative of the pullback of `grads`, along none, one or both of two directions
// in which `saved` moves.
struct Directed {
  Complex* results;
  const Complex *grads, *saved, *first, *second;
  int count;
  const Complex& coefficients;
};

// Only smooth formulas have these derivatives.
bool is_smooth(int formula);
void pull_back_along(int formula, int directions, const Directed& stage);

// Ends a tile of at most kStage rows. sums(row, col) gives the vector that starts there. The bias
// and the parameter are read from the tile's first row.
template <typename Sums>
CPLX_INLINE void finish_from(const Epilogue& e, const Block& tile, Sums sums) {
  const auto at_tile = [&](const View& v) { return offset(v, tile.group, tile.row, tile.col); };
  const View bias = at_tile(e.bias), parameter = at_tile(e.activation.parameter);
  const View y = at_tile(e.y), z = at_tile(e.z);
  const int rows = tile.rows, cols = tile.cols, width = kStage / rows * kLanes;
  // What is the same in all columns is read once.
  const bool shifts = bias.data && bias.col_stride, varies = parameter.data && parameter.col_stride;
  Complex shift = bias.data && !shifts ? read(bias, 0, 0, kLanes) : Complex{};
  Complex stage[kStage], coefficients[kStage];
  coefficients[0] =
      parameter.data && !varies ? read(parameter, 0, 0, kLanes) : constants_of(e.activation);

  for (int first = 0; first < cols; first += width) {
    const int last = at_most(cols, first + width);
    int count = 0;
    for (int col = first; col < last; col += kLanes, count += rows) {
      if (shifts) shift = read(bias, 0, col, cols - col);
      if (varies) {
        const Complex of_column = read(parameter, 0, col, cols - col);
        for (int row = 0; row < rows; ++row) coefficients[count + row] = of_column;
      }
      for (int row = 0; row < rows; ++row) stage[count + row] = sums(row, col) + shift;
    }
    const auto write_stage = [&](const View& out) {
      const Complex* value = stage;
      for (int col = first; col < last; col += kLanes) {
        for (int row = 0; row < rows; ++row) write(out, row, col, cols - col, *value++);
      }
    };
    if (z.data) write_stage(z);
    if (e.activation.formula != kIdentity) {
      activate(e.activation.formula, stage, count, {coefficients, varies});
    }
    write_stage(y);
  }
}

// The same for sums that lie in memory row after row, `pitch` vectors apart.
void finish(const Epilogue& e, const Block& tile, const Complex* sums, int pitch);

// At most a vector of columns.
struct Piece {
  int64_t group, col;
  int count;
};

// Ends at most kStage pieces of a row that has one bias and one parameter in all its groups, as an
// image's channel has. sums(i) gives piece i, whose columns are `step` apart.
template <typename Sums>
CPLX_INLINE void finish_pieces(const Epilogue& e, int64_t row, const Piece* pieces, int count,
                               int64_t step, Sums sums) {
  const auto of_row = [&](const View& view, Complex otherwise) {
    if (!view.data) return otherwise;
    const Real* p = offset(view, 0, row, 0).data;
    return Complex{splat(p[0]), splat(!view.complex ? 0 : view.conjugate ? -p[1] : p[1])};
  };
  const Complex shift = of_row(e.bias, Complex{});
  const Complex coefficients = of_row(e.activation.parameter, constants_of(e.activation));
  Complex stage[kStage];
  for (int i = 0; i < count; ++i) stage[i] = sums(i) + shift;
  const auto write_stage = [&](const View& out) {
    // Seen so, the groups are rows, and the compiler knows that those are dense.
    Real* data = offset(out, 0, row, 0).data;
    const auto write_all = [&](const View groups) __attribute__((always_inline)) {
      for (int i = 0; i < count; ++i) {
        write(groups, pieces[i].group, pieces[i].col, pieces[i].count, stage[i]);
      }
    };
    for (int i = 0; step > 1 && i < count; ++i) {
      View spread = offset(out, pieces[i].group, row, pieces[i].col);
      spread.col_stride *= step;
      write(spread, 0, 0, pieces[i].count, stage[i]);
    }
    if (step > 1) return;
    out.complex ? write_all({data, 0, out.group_stride, 2})
                : write_all({data, 0, out.group_stride, 1, false});
  };
  if (e.z.data) write_stage(e.z);
  if (e.activation.formula != kIdentity) {
    activate(e.activation.formula, stage, count, {&coefficients, 0});
  }
  write_stage(e.y);
}

}  // namespace cplx::CPLX_UNIT
