#include "formulas.h"

#include <stdexcept>

namespace {

using Part = long double;
constexpr Exact kI(0, 1);

Part relu(Part x, Part) { return x > 0 ? x : 0; }
Part leaky_relu(Part x, Part slope) { return x > 0 ? x : slope * x; }
Part gelu(Part x, Part) { return x * std::erfc(-x / std::sqrt(2.0L)) / 2; }
Part real_tanh(Part x, Part) { return std::tanh(x); }
Part sigmoid(Part x, Part) { return 1 / (1 + std::exp(-x)); }
Part silu(Part x, Part) { return x * sigmoid(x, 0); }
Part softshrink(Part x, Part lambda) { return std::copysign(relu(std::abs(x) - lambda, 0), x); }

template <Part (*f)(Part, Part)>
Exact split(Exact z, Exact c) {
  return {f(z.real(), c.real()), f(z.imag(), c.real())};
}

Exact prelu(Exact z, Exact c) {
  return {leaky_relu(z.real(), c.real()), leaky_relu(z.imag(), c.imag())};
}
Exact modrelu(Exact z, Exact c) { return relu(abs(z) + c.real(), 0) * z / abs(z); }
Exact gabor(Exact z, Exact c) { return exp(kI * c.real() * z - norm(c.imag() * z)); }

}  // namespace

const std::vector<Formula> kFormulas = {
    {"identity", [](Exact z, Exact) { return z; }},
    {"real", [](Exact z, Exact) { return Exact(z.real()); }, Formula::kRealValued},
    {"tanh", [](Exact z, Exact) { return tanh(z); }, Formula::kSavesOutput},
    {"relu", split<relu>, Formula::kSavesOutput},
    {"abs2", [](Exact z, Exact) { return Exact(norm(z)); }, Formula::kRealValued},
    {"abs", [](Exact z, Exact) { return Exact(abs(z)); }, Formula::kRealValued},
    {"leaky_relu", split<leaky_relu>, 0, 0.125},
    {"prelu", prelu, Formula::kTwoLearnt},
    {"gelu", split<gelu>},
    {"split_tanh", split<real_tanh>, Formula::kSavesOutput},
    {"silu", split<silu>},
    {"split_sigmoid", split<sigmoid>, Formula::kSavesOutput},
    {"softshrink", split<softshrink>, Formula::kSavesOutput, 0.5},
    {"modrelu", modrelu, Formula::kOneLearnt},
    {"zrelu", [](Exact z, Exact) { return z.real() > 0 && z.imag() > 0 ? z : 0; },
     Formula::kSavesOutput},
    {"cardioid", [](Exact z, Exact) { return z * (1 + z.real() / abs(z)) / 2.0L; }},
    {"gabor", gabor, Formula::kTwoLearnt, {0.75, 0.5}},
    {"gaussian", [](Exact z, Exact) { return Exact(std::exp(-norm(z))); }, Formula::kRealValued},
    {"lorentzian", [](Exact z, Exact) { return Exact(1 / (1 + norm(z))); }, Formula::kRealValued},
    {"odd_rational", [](Exact z, Exact) { return z / (1 + norm(z)); }},
    {"log_cosh", [](Exact z, Exact) { return log(cosh(z)); }},
    {"sin", [](Exact z, Exact) { return sin(z); }},
};

const Formula& formula_named(std::string_view name) {
  for (const Formula& formula : kFormulas) {
    if (formula.name == name) return formula;
  }
  throw std::invalid_argument("no formula is named " + std::string(name));
}

Exact Formula::pull_back(Exact g, Exact z, Exact coefficients) const {
  return gradient(g, z, [&](Exact moved) { return value(moved, coefficients); });
}

Exact Formula::pull_back_to_coefficients(Exact g, Exact z, Exact coefficients) const {
  return gradient(g, coefficients, [&](Exact moved) { return value(z, moved); });
}
