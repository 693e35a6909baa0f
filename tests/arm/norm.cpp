// The norms. The reference takes the input's gradient by central differences, so sets are small.
#include "checks.h"
#include "cpu/norm/api.h"
#include "formulas.h"

namespace {

using cplx::NormKind;
constexpr double kEps = 1e-5;

struct Case {
  const char* name;
  int64_t samples, channels, pixels, groups;
  int layout;
  const char* activation;

  int64_t sets() const { return groups ? samples * groups : channels; }
};

// A real 2x2 matrix, which acts on the two parts of a number.
struct Matrix {
  Exact top, bottom;

  Exact operator*(Exact z) const { return {real(conj(top) * z), real(conj(bottom) * z)}; }
  Matrix transposed() const { return {{top.real(), bottom.real()}, {top.imag(), bottom.imag()}}; }
};

// (V + eps I)^(-1/2) (x - mean), for the elements of one set.
Values standardized(NormKind kind, Values set) {
  const long double count = set.size();
  Exact mean = 0;
  for (const Exact& x : set) mean += kind == NormKind::kRms ? 0 : x;
  mean /= count;
  long double rr = 0, ri = 0, ii = 0;
  for (Exact& x : set) {
    x -= mean;
    rr += x.real() * x.real(), ri += x.real() * x.imag(), ii += x.imag() * x.imag();
  }
  if (kind == NormKind::kRms) rr = ii = rr + ii;
  rr = rr / count + kEps, ii = ii / count + kEps, ri = kind == NormKind::kWhiten ? ri / count : 0;
  const long double root = std::sqrt(rr * ii - ri * ri);
  const long double scale = 1 / (root * std::sqrt(rr + ii + 2 * root));
  for (Exact& x : set) x = Matrix{{ii + root, -ri}, {-ri, rr + root}} * x * scale;
  return set;
}

// The gradient of a set, from the gradient `g` of its standardized values.
Values pulled_back(NormKind kind, const Values& set, const Values& g) {
  Values result;
  for (size_t i = 0; i < set.size(); ++i) {
    result.push_back(gradient(1, set[i], [&](Exact x) {
      Values moved = set;
      moved[i] = x;
      const Values standard = standardized(kind, moved);
      Exact loss = 0;
      for (size_t j = 0; j < set.size(); ++j) loss += conj(g[j]) * standard[j];
      return loss;
    }));
  }
  return result;
}

// A channel's weight is two elements, which are the rows of its matrix.
struct Results {
  Values y, dx, dweight, dbias;
};

Results reference(const Case& c, NormKind kind, const Values& x, const Values& weight,
                  const Values& bias, const Values& grad) {
  const Formula& f = formula_named(c.activation);
  std::vector<std::vector<size_t>> sets(c.sets());
  for (size_t i = 0; i < x.size(); ++i) {
    const int64_t row = i / c.pixels;
    sets[c.groups ? row / (c.channels / c.groups) : row % c.channels].push_back(i);
  }
  Results want{Values(x.size()), Values(x.size()), Values(weight.size()), Values(bias.size())};
  for (const auto& members : sets) {
    Values set, g;
    for (const size_t i : members) set.push_back(x[i]);
    const Values standard = standardized(kind, set);
    for (size_t j = 0; j < set.size(); ++j) {
      const size_t i = members[j], channel = i / c.pixels % c.channels;
      const Matrix matrix{weight[2 * channel], weight[2 * channel + 1]};
      const Exact z = matrix * standard[j] + bias[channel];
      const Exact dz = f.pull_back(grad[i], z, f.constants);
      want.y[i] = f.value(z, f.constants);
      want.dbias[channel] += dz;
      want.dweight[2 * channel] += dz.real() * standard[j];
      want.dweight[2 * channel + 1] += dz.imag() * standard[j];
      g.push_back(matrix.transposed() * dz);
    }
    const Values dx = pulled_back(kind, set, g);
    for (size_t j = 0; j < set.size(); ++j) want.dx[members[j]] = dx[j];
  }
  return want;
}

template <typename Real>
void check_case(const Case& c, NormKind kind) {
  const Formula& f = formula_named(c.activation);
  auto x = Stack<Real>::random(c.samples, c.channels, c.pixels, c.layout);
  int64_t index = 0;  // The parts get a mean and a correlation.
  for (const Exact& z : x.values()) x.set(index++, z + Exact(1, z.real() / 2 - 2));
  const auto weight = Stack<Real>::random(1, c.channels, 2);
  const auto bias = Stack<Real>::random(1, 1, c.channels);
  const auto grad =
      Stack<Real>::random(c.samples, c.channels, c.pixels, c.layout | f.result_form());
  const Results want =
      reference(c, kind, x.values(), weight.values(), bias.values(), grad.values());

  on_each_set("norm", c.name + (", kind " + std::to_string(int(kind))), [&] {
    const Stack<double> moments(c.sets(), 3, 2, kReal);
    const Stack<Real> y(c.samples, c.channels, c.pixels, c.layout | f.result_form());
    const Stack<Real> dx(c.samples, c.channels, c.pixels, c.layout);
    const Stack<Real> dweight(1, c.channels, 2), dbias(1, 1, c.channels);
    const cplx::Norm<Real> norm{c.samples,
                                c.channels,
                                c.pixels,
                                c.groups,
                                c.layout == kTransposed,
                                kind,
                                kEps,
                                x.data(),
                                moments.data(),
                                weight.data(),
                                bias.data(),
                                f.activation<Real>(),
                                f.result_form() == kReal};
    cplx::run(cplx::NormForward<Real>{norm, true, y.data()}, kThreads);
    check("y", y, want.y);
    cplx::run(cplx::NormBackward<Real>{norm, bool(f.traits & Formula::kSavesOutput), grad.data(),
                                       nullptr, dx.data(), dweight.data(), dbias.data()},
              kThreads);
    check("dx", dx, want.dx);
    check("dweight", dweight, want.dweight);
    check("dbias", dbias, want.dbias);
  });
}

}  // namespace

void check_norms() {
  const Case cases[] = {
      {"batch", 2, 3, 19, 0, kPlain, "identity"},
      {"batch, channels last", 3, 11, 7, 0, kTransposed, "relu"},
      {"batch of vectors", 23, 7, 1, 0, kPlain, "abs2"},
      {"group", 2, 4, 13, 2, kPlain, "relu"},
      {"group, channels last", 2, 9, 7, 3, kTransposed, "identity"},
      {"layer", 3, 37, 1, 1, kPlain, "leaky_relu"},
  };
  for (const Case& c : cases) {
    for (const NormKind kind : {NormKind::kWhiten, NormKind::kSplit, NormKind::kRms}) {
      check_case<float>(c, kind), check_case<double>(c, kind);
    }
  }
}
