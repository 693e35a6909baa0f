// Every activation as a pass of its own, forward and backward.
#include "checks.h"
#include "cpu/elementwise/api.h"
#include "formulas.h"

namespace {

template <typename Real>
void check_formula(const Formula& f, const std::string& name, const Stack<Real>& z, int form) {
  const int64_t m = z.rows, n = z.cols;
  const bool learnt = f.traits & (Formula::kOneLearnt | Formula::kTwoLearnt);
  const int parameter_form = f.traits & Formula::kOneLearnt ? kReal : kPlain;
  const auto parameter = Stack<Real>::random(1, 1, n, parameter_form, 0.5);
  const auto grad = Stack<Real>::random(1, m, n, form | f.result_form());
  auto activation = f.activation<Real>();
  if (learnt) activation.parameter = parameter.in_every_row();

  const Values zs = z.values(), grads = grad.values();
  const Values coefficients = learnt ? parameter.values() : Values(n, f.constants);
  Values want_y(m * n), want_dz(m * n), want_dbias(n), want_dparameter(n);
  Stack<Real> rounded_y(1, m, n, form);
  for (int64_t i = 0; i < m * n; ++i) {
    const Exact c = coefficients[i % n];
    rounded_y.set(i, want_y[i] = f.value(zs[i], c));
    want_dbias[i % n] += want_dz[i] = f.pull_back(grads[i], zs[i], c);
    if (learnt) want_dparameter[i % n] += f.pull_back_to_coefficients(grads[i], zs[i], c);
  }
  const auto saved = f.traits & Formula::kSavesOutput ? rounded_y.view() : z.view();

  on_each_set("activation", f.name + (", " + name), [&] {
    const Stack<Real> y(1, m, n, form | f.result_form()), dz(1, m, n, form);
    const Stack<Real> dbias(1, 1, n), dparameter(1, 1, n, parameter_form);
    cplx::run(cplx::ActivationForward<Real>{1, m, n, z.view(), {{}, activation, y.view()}},
              kThreads);
    check("y", y, want_y);

    cplx::ActivationBackward<Real> backward{1, m, n, grad.view(), saved, dz.view(), activation};
    cplx::run(backward, kThreads);
    check("dz alone", dz, want_dz);
    const Stack<Real> dz_with_sums(1, m, n, form);
    backward.dz = dz_with_sums.view(), backward.dbias = dbias.in_every_row();
    if (learnt) backward.dparameter = dparameter.in_every_row();
    cplx::run(backward, kThreads);
    check("dz", dz_with_sums, want_dz);
    check("dbias", dbias, want_dbias);
    if (learnt) check("dparameter", dparameter, want_dparameter);
  });
}

template <typename Real>
void check_all() {
  for (const Formula& f : kFormulas) {
    check_formula(f, "ordinary", Stack<Real>::random(1, 5, 37), kPlain);
    check_formula(f, "transposed", Stack<Real>::random(1, 11, 6, kTransposed), kTransposed);
    check_formula(f, "small", Stack<Real>::random(1, 3, 23, kPlain, 1e-3), kPlain);
    check_formula(f, "large", Stack<Real>::random(1, 7, 19, kPlain, 4), kPlain);
  }
  // A large angle takes a slow path, which must be found from any one lane.
  auto z = Stack<Real>::random(1, 1, 43);
  for (int i = 0; i < 43; i += 5) z.set(i, {1e11 * random_normal(), 0.5});
  check_formula(formula_named("sin"), "large angles", z, kPlain);
}

}  // namespace

void check_activations() { check_all<float>(), check_all<double>(); }
