// Operands and results, in memory that makes a stray access visible.
#pragma once

#include <complex>
#include <memory>
#include <vector>

#include "cpu/api.h"

// References are worked out in long double, which has 113 bits on Arm.
using Exact = std::complex<long double>;
using Values = std::vector<Exact>;

// Seeded, and standard normal.
double random_normal();

// Memory that ends at a page with no access, so reading or writing past it is a crash.
std::shared_ptr<void> fenced_memory(size_t bytes);

// How a stack lies in memory. These are flags, and can be combined.
enum Form { kPlain = 0, kReal = 1, kTransposed = 2, kConjugate = 4 };

// A dense stack of matrices. It starts as NaN, so an element that is never written fails its check.
// Copies share their memory.
template <typename Real>
class Stack {
 public:
  const int64_t groups, rows, cols;

  Stack(int64_t groups, int64_t rows, int64_t cols, int form = kPlain)
      : groups(groups), rows(rows), cols(cols) {
    const int64_t parts = form & kReal ? 1 : 2;
    memory_ = fenced_memory(size() * parts * sizeof(Real));
    view_ = {static_cast<Real*>(memory_.get()),
             rows * cols * parts,
             form & kTransposed ? parts : cols * parts,
             form & kTransposed ? rows * parts : parts,
             parts == 2,
             bool(form & kConjugate)};
    std::fill_n(data(), size() * parts, NAN);
  }

  static Stack random(int64_t groups, int64_t rows, int64_t cols, int form = kPlain,
                      double scale = 1) {
    Stack stack(groups, rows, cols, form);
    for (int64_t i = 0; i < stack.size(); ++i) {
      stack.set(i, {scale * random_normal(), scale * random_normal()});
    }
    return stack;
  }

  int64_t size() const { return groups * rows * cols; }
  Real* data() const { return view_.data; }
  cplx::ViewOf<Real> view() const { return view_; }

  // A stack of single rows, repeated down the rows of a result.
  cplx::ViewOf<Real> in_every_row() const {
    cplx::ViewOf<Real> view = view_;
    view.row_stride = 0;
    return view;
  }

  // Elements count along (group, row, col), whatever the form.
  void set(int64_t index, Exact value) {
    Real* p = at(index);
    p[0] = value.real();
    if (view_.complex) p[1] = view_.conjugate ? -value.imag() : value.imag();
  }

  Values values() const {
    Values values(size());
    for (int64_t i = 0; i < size(); ++i) {
      const Real* p = at(i);
      values[i] = Exact(p[0], !view_.complex ? 0 : view_.conjugate ? -p[1] : p[1]);
    }
    return values;
  }

 private:
  std::shared_ptr<void> memory_;
  cplx::ViewOf<Real> view_;

  Real* at(int64_t i) const {
    return data() + i / cols / rows * view_.group_stride + i / cols % rows * view_.row_stride +
           i % cols * view_.col_stride;
  }
};
