// Convolution: each of its three results, with channels first and last.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "checks.h"
#include "cpu/conv/routes.h"

namespace {

using cplx::kNarrow, cplx::kWeight, cplx::kWide, cplx::SpatialAxis;

struct Case {
  const char* name;
  int64_t batch, groups, wide_channels, narrow_channels;
  SpatialAxis axes[cplx::kSpatialAxes];
  std::array<int, 3> forms = {};  // by role
  cplx::Route route = cplx::kDirect;
};

SpatialAxis axis(int64_t wide, int64_t taps, int64_t stride = 1, int64_t padding = 0,
                 int64_t dilation = 1) {
  const int64_t narrow = (wide + 2 * padding - dilation * (taps - 1) - 1) / stride + 1;
  return {wide, taps, narrow, stride, padding, dilation};
}

// For each term of one pair of channels, where its factors are, by role.
std::vector<std::array<int64_t, 3>> terms_of(const Case& c) {
  std::vector<std::array<int64_t, 3>> terms = {{}};
  for (const SpatialAxis& a : c.axes) {
    for (const auto& [wide, tap, narrow] : std::exchange(terms, {})) {
      for (int64_t o = 0; o < a.narrow; ++o) {
        for (int64_t t = 0; t < a.taps; ++t) {
          const int64_t i = o * a.stride + t * a.dilation - a.padding;
          if (i < 0 || i >= a.wide) continue;
          terms.push_back({wide * a.wide + i, tap * a.taps + t, narrow * a.narrow + o});
        }
      }
    }
  }
  return terms;
}

template <typename Real>
Values reference(const Case& c, const std::vector<Stack<Real>>& tensors, cplx::Role result) {
  const int a = (result + 1) % 3, b = (result + 2) % 3;
  const Values as = tensors[a].values(), bs = tensors[b].values();
  const auto terms = terms_of(c);
  Values sums(tensors[result].size());
  for (int64_t n = 0; n < c.batch; ++n) {
    for (int64_t co = 0; co < c.groups * c.narrow_channels; ++co) {
      for (int64_t ci = 0; ci < c.wide_channels; ++ci) {
        const int64_t rows[] = {(n * c.groups + co / c.narrow_channels) * c.wide_channels + ci,
                                co * c.wide_channels + ci, n * c.groups * c.narrow_channels + co};
        for (const auto& term : terms) {
          const auto at = [&](int role) { return rows[role] * tensors[role].cols + term[role]; };
          sums[at(result)] += as[at(a)] * bs[at(b)];
        }
      }
    }
  }
  if (c.forms[result] & kReal) {
    for (Exact& sum : sums) sum.imag(0);
  }
  return sums;
}

template <typename Real>
Stack<Real> in_form(const Stack<Real>& stack, int form) {
  Stack<Real> copy(stack.groups, stack.rows, stack.cols, form);
  int64_t index = 0;
  for (const Exact& value : stack.values()) copy.set(index++, value);
  return copy;
}

template <typename Real>
void check_case(const Case& c) {
  int64_t wide = 1, taps = 1, narrow = 1;
  for (const SpatialAxis& a : c.axes) wide *= a.wide, taps *= a.taps, narrow *= a.narrow;
  const std::vector tensors = {
      Stack<Real>::random(c.batch, c.groups * c.wide_channels, wide, c.forms[kWide]),
      Stack<Real>::random(c.groups * c.narrow_channels, c.wide_channels, taps, c.forms[kWeight]),
      Stack<Real>::random(c.batch, c.groups * c.narrow_channels, narrow, c.forms[kNarrow])};

  for (const cplx::Role result : {kWide, kWeight, kNarrow}) {
    const Values want = reference(c, tensors, result);
    for (const int layout : {kPlain, kTransposed}) {
      const auto form = [&](int role) { return c.forms[role] | (role == kWeight ? 0 : layout); };
      cplx::Convolution<Real> conv{result, c.batch, c.groups, c.wide_channels, c.narrow_channels};
      std::copy_n(c.axes, cplx::kSpatialAxes, conv.axes);
      conv.real_part = c.forms[result] & kReal;
      std::vector<Stack<Real>> operands;
      for (const int role : {kWide, kWeight, kNarrow}) {
        operands.push_back(in_form(tensors[role], form(role)));
        if (role != result) conv.operands[role] = operands[role].view();
      }
      on_each_set("convolution", c.name + std::string(layout ? ", channels last" : ""), [&] {
        const Stack<Real>& like = tensors[result];
        const Stack<Real> y(like.groups, like.rows, like.cols, form(result) & ~kConjugate);
        conv.epilogue.y = y.view();
        cplx::census().preferred = c.route, cplx::census().by_route[c.route] = 0;
        cplx::run(conv, kThreads);
        // A depthwise weight's gradient has no route of its own.
        if (!cplx::census().by_route[c.route] &&
            (c.route != cplx::kDepthwise || result != kWeight)) {
          std::printf("convolution, %s: it took another route\n", c.name), std::exit(1);
        }
        check(std::array{"wide", "weight", "narrow"}[result], y, want);
      });
    }
  }
}

}  // namespace

void check_convolutions() {
  const Case cases[] = {
      {"one axis", 2, 1, 7, 13, {{}, {}, axis(23, 5, 1, 2)}},
      {"two axes", 1, 1, 23, 14, {{}, axis(5, 3, 1, 1), axis(7, 3, 1, 1)}},
      {"three axes", 1, 1, 3, 5, {axis(4, 2), axis(5, 3, 2, 1), axis(6, 3, 1, 1)}},
      {"stride 2", 2, 1, 5, 9, {{}, axis(9, 3, 2, 1), axis(11, 4, 2, 1)}},
      {"stride 3, dilated", 1, 1, 6, 5, {{}, axis(7, 2, 1, 0, 2), axis(29, 3, 3, 2, 2)}},
      {"pointwise", 2, 1, 17, 27, {{}, axis(3, 1), axis(7, 1)}},
      {"groups", 2, 3, 4, 5, {{}, {}, axis(17, 5)}},
      {"depthwise", 2, 7, 1, 1, {{}, axis(6, 3, 1, 1), axis(9, 3, 1, 1)}},
      {"long", 1, 1, 2, 3, {{}, {}, axis(2501, 3)}},
      {"real image", 2, 1, 5, 7, {{}, {}, axis(19, 5, 1, 1)}, {kReal, kPlain, kPlain}},
      {"real weight", 2, 1, 5, 7, {{}, {}, axis(19, 5, 1, 1)}, {kPlain, kReal, kPlain}},
      {"conjugates", 2, 1, 5, 7, {{}, {}, axis(19, 5, 1, 1)}, {kConjugate, kConjugate, kPlain}},
  };
  for (Case c : cases) {
    for (const cplx::Route route : {cplx::kDirect, cplx::kUnfolded}) {
      c.route = route, check_case<float>(c), check_case<double>(c);
    }
  }
  // Only floats have these routes.
  const Case of_floats[] = {
      {"tiles", 1, 1, 16, 17, {{}, axis(15, 3, 1, 1), axis(19, 3, 1, 1)}, {}, cplx::kTiled},
      {"strided tiles",
       2,
       2,
       9,
       13,
       {{}, axis(17, 5, 2, 2), axis(23, 4, 2, 1)},
       {kConjugate, kConjugate, kPlain},
       cplx::kTiled},
      {"long tiles", 1, 1, 5, 6, {{}, {}, axis(150, 20, 1, 0, 2)}, {}, cplx::kTiled},
      {"depthwise lanes",
       2,
       13,
       1,
       1,
       {{}, axis(7, 5, 1, 2), axis(9, 7, 1, 3)},
       {},
       cplx::kDepthwise},
  };
  for (const Case& c : of_floats) check_case<float>(c);
}
