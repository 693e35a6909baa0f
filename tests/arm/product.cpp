// The matrix product, on each of its routes.
#include "checks.h"
#include "cpu/product/api.h"
#include "formulas.h"

namespace {

constexpr int kForms[] = {
    kPlain, kReal, kConjugate, kTransposed, kTransposed | kReal, kTransposed | kConjugate};

struct Case {
  const char* name;
  int64_t m, n, k;
  int x = kPlain, w = kPlain, y = kPlain;
  int64_t groups = 1;
  const char* activation = nullptr;  // with one, there is a bias too, and z is kept
  cplx::Precision precision = cplx::Precision::kHighest;
  double x_scale = 1, w_scale = 1;
};

template <typename Real>
void check_case(const Case& c) {
  const auto x = Stack<Real>::random(c.groups, c.m, c.k, c.x, c.x_scale);
  const auto w = Stack<Real>::random(c.groups, c.n, c.k, c.w, c.w_scale);
  const auto bias = Stack<Real>::random(c.groups, 1, c.n);
  const Formula& f = formula_named(c.activation ? c.activation : c.y & kReal ? "real" : "identity");
  const Values xs = x.values(), ws = w.values(), biases = bias.values();
  Values want_z, want_y;
  for (int64_t row = 0; row < c.groups * c.m; ++row) {
    for (int64_t col = row / c.m * c.n, end = col + c.n; col < end; ++col) {
      Exact sum = c.activation ? biases[col] : 0;
      for (int64_t i = 0; i < c.k; ++i) sum += xs[row * c.k + i] * ws[col * c.k + i];
      want_z.push_back(sum), want_y.push_back(f.value(sum, f.constants));
    }
  }

  const std::string shape =
      std::to_string(c.m) + "x" + std::to_string(c.n) + "x" + std::to_string(c.k);
  on_each_set("product", c.name + (" " + shape), [&] {
    const Stack<Real> y(c.groups, c.m, c.n, c.y), z(c.groups, c.m, c.n);
    cplx::ProductOf<Real> p{c.groups, c.m, c.n, c.k, x.view(), w.view()};
    p.epilogue = {.activation = f.activation<Real>(), .y = y.view()};
    p.real_part = !c.activation && c.y & kReal, p.precision = c.precision;
    if (c.activation) p.epilogue.bias = bias.in_every_row(), p.epilogue.z = z.view();
    cplx::run(p, kThreads);
    check("y", y, want_y);
    if (c.activation) check("z", z, want_z);
  });
}

template <typename Real>
void check_all() {
  // Every height and width of a tile, and of what is left after one.
  for (int64_t m = 1; m <= 25; ++m) check_case<Real>({"edge", m, 5 + m % 9, 14 + m % 7});
  for (int64_t n = 1; n <= 17; ++n) check_case<Real>({"edge", 13, n, 1 + n % 5});

  for (const auto& [m, n] : {std::pair{19, 11}, {3, 21}, {21, 2}, {101, 3}}) {
    for (const int x : kForms) {
      for (const int w : kForms) {
        const std::string name = "forms " + std::to_string(x) + " and " + std::to_string(w);
        check_case<Real>({name.c_str(), m, n, 19, x, w});
      }
    }
    check_case<Real>({.name = "real part", .m = m, .n = n, .k = 33, .y = kReal});
    check_case<Real>({.name = "groups", .m = m, .n = n, .k = 17, .groups = 3});
    check_case<Real>({.name = "fused", .m = m, .n = n, .k = 17, .groups = 2, .activation = "relu"});
    check_case<Real>({.name = "fused", .m = m, .n = n, .k = 17, .y = kReal, .activation = "abs"});
  }

  check_case<Real>({"strips and blocks", 53, 37, 201});
  check_case<Real>({"tall", 781, 9, 17});
  check_case<Real>({"wide", 17, 263, 17});
  check_case<Real>({"split depth", 7, 9, 3001, kTransposed, kTransposed | kConjugate});
  check_case<Real>({.name = "carried sums", .m = 5, .n = 5, .k = 5003, .groups = 2});
  check_case<Real>({"long and skinny", 2, 7, 9001});
  for (const auto precision : {cplx::Precision::kHigh, cplx::Precision::kMedium}) {
    check_case<Real>({.name = "unguarded", .m = 29, .n = 19, .k = 40, .precision = precision});
  }
  const double least = std::numeric_limits<Real>::min();
  for (const auto& [x, w] : {std::pair{least / 64, 0x1p40}, {0x1p-10 / least, 0x1p-20}}) {
    check_case<Real>({.name = "extreme", .m = 19, .n = 11, .k = 24, .x_scale = x, .w_scale = w});
  }
}

}  // namespace

void check_products() { check_all<float>(), check_all<double>(); }
