// The activations. Each has forward(z) and backward(g, saved), where `saved` is the output y or
// the pre-activation z, as the argument's name says, and gradients are dL/dRe + i dL/dIm.
// Real-valued ones use only the real part of y and of g.
#pragma once

#if defined(CPLX_DOUBLE)
#include "elementary_double.h"
#else
#include "elementary.h"
#endif

namespace cplx {
namespace {

struct Arguments {
  Vec c0, c1;      // the activation's constants
  Vec parameter;   // modReLU's bias
  Vec dparameter;  // its gradient, written by backward
};

// f(Re z) + i f(Im z).
template <typename F>
struct Split {
  static CPLX_INLINE Complex forward(Complex z, const Arguments& a) {
    return {F::forward(z.re, a.c0), F::forward(z.im, a.c0)};
  }
  static CPLX_INLINE Complex backward(Complex g, Complex saved, Arguments& a) {
    return {F::backward(g.re, saved.re, a.c0), F::backward(g.im, saved.im, a.c0)};
  }
};

struct Identity {
  static CPLX_INLINE Vec forward(Vec z, Vec) { return z; }
  static CPLX_INLINE Vec backward(Vec g, Vec, Vec) { return g; }
};

struct Relu {
  static CPLX_INLINE Vec forward(Vec z, Vec) { return no_less_than(Vec{}, z); }
  static CPLX_INLINE Vec backward(Vec g, Vec y, Vec) { return y <= 0 ? Vec{} : g; }
};

struct LeakyRelu {
  static CPLX_INLINE Vec forward(Vec z, Vec slope) { return z > 0 ? z : z * slope; }
  static CPLX_INLINE Vec backward(Vec g, Vec z, Vec slope) { return z > 0 ? g : g * slope; }
};

struct Gelu {
  static CPLX_INLINE Vec forward(Vec z, Vec) { return z * normal(z).cdf; }
  static CPLX_INLINE Vec backward(Vec g, Vec z, Vec) {
    const auto [cdf, pdf] = normal(z);
    return g * fma(z, pdf, cdf);
  }
};

struct RealTanh {
  static CPLX_INLINE Vec forward(Vec z, Vec) {
    const Vec e = exp(-2 * abs(z)).minus_one;
    return with_sign_of(abs(e / (e + 2)), z);
  }
  static CPLX_INLINE Vec backward(Vec g, Vec y, Vec) { return g * fma(-y, y, splat(1)); }
};

struct Sigmoid {
  static CPLX_INLINE Vec forward(Vec z, Vec) {
    const Vec e = exp(-abs(z)).value;
    return (z < 0 ? e : splat(1)) / (e + 1);
  }
  static CPLX_INLINE Vec backward(Vec g, Vec y, Vec) { return g * y * (1 - y); }
};

struct Softshrink {
  static CPLX_INLINE Vec forward(Vec z, Vec lambda) {
    return abs(z) <= lambda ? Vec{} : z - with_sign_of(lambda, z);
  }
  static CPLX_INLINE Vec backward(Vec g, Vec y, Vec) { return y == 0 ? Vec{} : g; }
};

// The real number f(|z|^2). `chain` multiplies by f', factor by factor, to avoid underflow.
template <typename F>
struct OfNorm {
  static CPLX_INLINE Complex forward(Complex z, const Arguments&) {
    return {F::value(norm(z)), Vec{}};
  }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Arguments&) {
    return F::chain(z, F::value(norm(z))) * (2 * g.re);
  }
};

struct Abs2 {
  static CPLX_INLINE Vec value(Vec r2) { return r2; }
  static CPLX_INLINE Complex chain(Complex z, Vec) { return z; }
};

struct Gaussian {
  static CPLX_INLINE Vec value(Vec r2) { return exp(-r2).value; }
  static CPLX_INLINE Complex chain(Complex z, Vec y) { return z * -y; }
};

struct Lorentzian {
  static CPLX_INLINE Vec value(Vec r2) { return 1 / (r2 + 1); }
  static CPLX_INLINE Complex chain(Complex z, Vec y) { return z * y * -y; }
};

struct Abs {
  static CPLX_INLINE Complex forward(Complex z, const Arguments&) {
    return {polar(z).modulus, Vec{}};
  }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Arguments&) {
    return polar(z).direction * g.re;
  }
};

// With e = exp(-2|a|), tanh(a + ib) is (sign(a) (1 - e^2) + 4i e sin b cos b) over
// ((1 - e)^2 + 4 e cos^2 b). No term overflows, and none cancels near 0 or near a pole.
struct Tanh {
  static CPLX_INLINE Complex forward(Complex z, const Arguments&) {
    const auto [e, e_minus_one] = exp(-2 * abs(z.re));
    const auto [cos, sin] = phasor(z.im);
    const Vec weighted_cos = 4 * e * cos;
    const Complex numerator{with_sign_of(abs(e_minus_one * (e + 1)), z.re), weighted_cos * sin};
    return numerator * (1 / fma(e_minus_one, e_minus_one, weighted_cos * cos));
  }
  static CPLX_INLINE Complex backward(Complex g, Complex y, Arguments&) {
    return times_conjugate(g, {fma(y.im, y.im, fma(-y.re, y.re, splat(1))), -2 * y.re * y.im});
  }
};

// relu(r + b) z / r, as z + b z / r, which is exact at b = 0.
struct ModRelu {
  static CPLX_INLINE Ints is_off(Vec r, Vec b) { return (r + b <= 0) | (r == 0); }
  static CPLX_INLINE Complex forward(Complex z, const Arguments& a) {
    const auto [r, u] = polar(z);
    return zero_where(is_off(r, a.parameter), z + u * a.parameter);
  }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Arguments& a) {
    const auto [r, u] = polar(z);
    const auto [along, across] = times_conjugate(g, u);
    const Ints off = is_off(r, a.parameter);
    a.dparameter = off ? Vec{} : along;
    return zero_where(off, g + Complex{-u.im, u.re} * (across * a.parameter / r));
  }
};

struct ZRelu {
  static CPLX_INLINE Ints is_off(Complex z) {
    return ((z.re <= 0) | (z.im <= 0)) & (z.re == z.re) & (z.im == z.im);
  }
  static CPLX_INLINE Complex forward(Complex z, const Arguments&) {
    return zero_where(is_off(z), z);
  }
  static CPLX_INLINE Complex backward(Complex g, Complex y, Arguments&) {
    return zero_where(is_off(y), g);
  }
};

struct Cardioid {
  // (1 + cos) / 2, taken from the sine where the sum would cancel.
  static CPLX_INLINE Vec gain(Complex u) {
    return 0.5f * (u.re < 0 ? u.im * u.im / (1 - u.re) : 1 + u.re);
  }
  static CPLX_INLINE Complex forward(Complex z, const Arguments&) {
    return z * gain(polar(z).direction);
  }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Arguments&) {
    const Complex u = polar(z).direction;
    return g * gain(u) + Complex{u.im, -u.re} * (0.5f * times_conjugate(g, u).re * u.im);
  }
};

// exp(i omega z - s^2 |z|^2), with omega in c0 and s in c1. Where the envelope is 0 the result is
// set to 0, since the other factors may have overflowed.
struct Gabor {
  static CPLX_INLINE Vec envelope(Complex z, const Arguments& a) {
    const Vec scaled_re = a.c1 * z.re;
    return exp(-fma(z.im, fma(a.c1 * a.c1, z.im, a.c0), scaled_re * scaled_re)).value;
  }
  static CPLX_INLINE Complex forward(Complex z, const Arguments& a) {
    const Vec size = envelope(z, a);
    return phasor(size == 0 ? Vec{} : a.c0 * z.re) * size;
  }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Arguments& a) {
    const auto [along, across] = times_conjugate(g, forward(z, a));
    return Complex{across, -along} * a.c0 + z * (-2 * a.c1 * a.c1 * along);
  }
};

// z / (1 + |z|^2). Large values are scaled down, since |z|^2 overflows long before y underflows.
struct OddRational {
  static CPLX_INLINE Complex forward(Complex z, const Arguments&) {
    const Vec scale = no_less_than(abs(z.re), abs(z.im)) > 0x1p60f ? splat(0x1p-70f) : splat(1);
    const Complex scaled = z * scale;
    return scaled * (1 / fma(scale, scale, norm(scaled))) * scale;
  }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Arguments& a) {
    const Complex y = forward(z, a);
    return g * Lorentzian::value(norm(z)) + y * (-2 * times_conjugate(g, y).re);
  }
};

// Calls visit(F{}) with the activation's implementation. `real` is the identity, written to a
// real output.
template <typename Visit>
CPLX_INLINE void with_activation(Activation activation, Visit visit) {
  // clang-format off
  switch (activation) {
    case Activation::kIdentity:
    case Activation::kReal:         return visit(Split<Identity>{});
    case Activation::kTanh:         return visit(Tanh{});
    case Activation::kRelu:         return visit(Split<Relu>{});
    case Activation::kAbs2:         return visit(OfNorm<Abs2>{});
    case Activation::kAbs:          return visit(Abs{});
    case Activation::kLeakyRelu:    return visit(Split<LeakyRelu>{});
    case Activation::kGelu:         return visit(Split<Gelu>{});
    case Activation::kSplitTanh:    return visit(Split<RealTanh>{});
    case Activation::kSplitSigmoid: return visit(Split<Sigmoid>{});
    case Activation::kSoftshrink:   return visit(Split<Softshrink>{});
    case Activation::kModRelu:      return visit(ModRelu{});
    case Activation::kZRelu:        return visit(ZRelu{});
    case Activation::kCardioid:     return visit(Cardioid{});
    case Activation::kGabor:        return visit(Gabor{});
    case Activation::kGaussian:     return visit(OfNorm<Gaussian>{});
    case Activation::kLorentzian:   return visit(OfNorm<Lorentzian>{});
    case Activation::kOddRational:  return visit(OddRational{});
  }
  // clang-format on
}

}  // namespace
}  // namespace cplx
