// The per-mode product.
#include "checks.h"
#include "cpu/modewise/api.h"

namespace {

struct Case {
  const char* name;
  int64_t p, q, r, modes;
  int a = kPlain, b = kPlain, out = kPlain;
};

// The stack's columns are the modes.
template <typename Real>
cplx::ModeView<Real> by_mode(const Stack<Real>& stack) {
  const cplx::ViewOf<Real> v = stack.view();
  return {{v.data, 0, v.group_stride, v.row_stride, v.complex, v.conjugate},
          {0, 0, 0, v.col_stride}};
}

template <typename Real>
void check_case(const Case& c) {
  const auto a = Stack<Real>::random(c.p, c.r, c.modes, c.a);
  const auto b = Stack<Real>::random(c.r, c.q, c.modes, c.b);
  const Values as = a.values(), bs = b.values();
  Values want(c.p * c.q * c.modes);
  for (size_t i = 0; i < want.size(); ++i) {
    const int64_t p = i / c.modes / c.q, q = i / c.modes % c.q, mode = i % c.modes;
    for (int64_t r = 0; r < c.r; ++r) {
      want[i] += as[(p * c.r + r) * c.modes + mode] * bs[(r * c.q + q) * c.modes + mode];
    }
    if (c.out & kReal) want[i].imag(0);
  }
  on_each_set("per mode", c.name + (", modes " + std::to_string(c.modes)), [&] {
    const Stack<Real> out(c.p, c.q, c.modes, c.out);
    cplx::run(
        cplx::Modewise<Real>{
            c.p, c.q, c.r, {1, 1, 1, c.modes}, by_mode(a), by_mode(b), by_mode(out).matrix},
        kThreads);
    check("out", out, want);
  });
}

}  // namespace

void check_modewise() {
  std::vector<Case> cases = {
      {"conjugate a", 5, 3, 7, 11, kConjugate},
      {"conjugate b", 5, 3, 7, 11, kPlain, kConjugate},
      {"real a", 5, 3, 7, 11, kReal},
      {"real b", 5, 3, 7, 11, kPlain, kReal},
      {"real result", 5, 3, 7, 11, kPlain, kConjugate, kReal},
      {"strided modes", 5, 3, 7, 11, kTransposed, kTransposed},
      {"blocks", 37, 3, 70, 19},
      {"long sum", 2, 3, 2100, 5},
  };
  for (int64_t modes = 1; modes <= 9; ++modes) {
    cases.push_back({"edge", modes, 1 + modes % 4, 6, modes});
  }
  for (const Case& c : cases) check_case<float>(c), check_case<double>(c);
}
