// The activations' formulas. Each has forward(z, c) and backward(g, saved, c, dc). `saved` is the
// output y or the pre-activation z, as the argument's name says. c holds the two coefficients, and
// a learnable activation writes their gradients to dc. Gradients are dL/dRe + i dL/dIm. Real-valued
// activations use only the real part of y and of g.
//
// A smooth formula's backward is a template, so that dual numbers give its higher derivatives. It
// takes conditions on value_of(x). Where |x| is known to be -x it says 0 - x, whose slope is right
// at 0 too.
#pragma once

#include "loops.h"

namespace cplx::CPLX_UNIT {

// f(Re z) + i f(Im z).
template <typename F>
struct Split {
  static constexpr bool kPartsAlike = true;
  static CPLX_INLINE Complex forward(Complex z, Complex c) {
    return {F::forward(z.re, c.re), F::forward(z.im, c.re)};
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> backward(ComplexOf<V> g, ComplexOf<V> saved, ComplexOf<V> c,
                                           ComplexOf<V>&) {
    return {F::backward(g.re, saved.re, c.re), F::backward(g.im, saved.im, c.re)};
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

// A slope for each part.
struct PRelu {
  static CPLX_INLINE Complex forward(Complex z, Complex c) {
    return {LeakyRelu::forward(z.re, c.re), LeakyRelu::forward(z.im, c.im)};
  }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Complex c, Complex& dc) {
    dc = {z.re > 0 ? Vec{} : g.re * z.re, z.im > 0 ? Vec{} : g.im * z.im};
    return {LeakyRelu::backward(g.re, z.re, c.re), LeakyRelu::backward(g.im, z.im, c.im)};
  }
};

struct Gelu {
  static CPLX_INLINE Vec forward(Vec z, Vec) { return z * normal(z).cdf; }
  template <typename V>
  static CPLX_INLINE V backward(V g, V z, V) {
    const auto [cdf, pdf] = normal(z);
    return g * fma(z, pdf, cdf);
  }
};

struct RealTanh {
  static CPLX_INLINE Vec forward(Vec z, Vec) {
    const Vec e = exp(-2 * abs(z)).minus_one;
    return with_sign_of(abs(e / (e + 2)), z);
  }
  template <typename V>
  static CPLX_INLINE V backward(V g, V y, V) {
    return g * fma(-y, y, splat(1));
  }
};

struct Sigmoid {
  static CPLX_INLINE Vec forward(Vec z, Vec) {
    const Vec e = exp(-abs(z)).value;
    return (z < 0 ? e : splat(1)) / (e + 1);
  }
  template <typename V>
  static CPLX_INLINE V backward(V g, V y, V) {
    return g * y * (1 - y);
  }
};

struct Silu {
  static CPLX_INLINE Vec forward(Vec z, Vec c) { return z * Sigmoid::forward(z, c); }
  template <typename V>
  static CPLX_INLINE V backward(V g, V z, V) {
    const Ints negative = with_sign_of(splat(1), value_of(z)) < 0;
    const V e = exp(-abs(z)).value, above = 1 / (e + 1), below = e * above;
    return g * fma(z, above * below, zero_where(negative, above) + zero_where(~negative, below));
  }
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
  static CPLX_INLINE Complex forward(Complex z, Complex) { return {F::value(norm(z)), Vec{}}; }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> backward(ComplexOf<V> g, ComplexOf<V> z, ComplexOf<V>,
                                           ComplexOf<V>&) {
    return F::chain(z, F::value(norm(z))) * (2 * g.re);
  }
};

struct Abs2 {
  template <typename V>
  static CPLX_INLINE V value(V r2) {
    return r2;
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> chain(ComplexOf<V> z, V) {
    return z;
  }
};

struct Gaussian {
  template <typename V>
  static CPLX_INLINE V value(V r2) {
    return exp(-r2).value;
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> chain(ComplexOf<V> z, V y) {
    return z * -y;
  }
};

struct Lorentzian {
  template <typename V>
  static CPLX_INLINE V value(V r2) {
    return 1 / (r2 + 1);
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> chain(ComplexOf<V> z, V y) {
    return z * y * -y;
  }
};

struct Abs {
  static CPLX_INLINE Complex forward(Complex z, Complex) { return {polar(z).modulus, Vec{}}; }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Complex, Complex&) {
    return polar(z).direction * g.re;
  }
};

// With e = exp(-2|a|), tanh(a + ib) is (sign(a) (1 - e^2) + 4i e sin b cos b) over
// ((1 - e)^2 + 4 e cos^2 b). No term overflows, and none cancels near 0 or near a pole.
struct Tanh {
  template <typename V>
  static CPLX_INLINE ComplexOf<V> forward(ComplexOf<V> z, ComplexOf<V>) {
    const auto [e, e_minus_one] = exp(-2 * abs(z.re));
    const auto [cos, sin] = phasor(z.im);
    const V weighted_cos = 4 * e * cos;
    const ComplexOf<V> numerator{with_sign_of(0 - e_minus_one * (e + 1), value_of(z.re)),
                                 weighted_cos * sin};
    return numerator * (1 / fma(e_minus_one, e_minus_one, weighted_cos * cos));
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> backward(ComplexOf<V> g, ComplexOf<V> y, ComplexOf<V>,
                                           ComplexOf<V>&) {
    return times_conjugate(g, {fma(y.im, y.im, fma(-y.re, y.re, splat(1))), -2 * y.re * y.im});
  }
};

// The principal value. With e = exp(-2|a|), cosh(a + ib) is exp|a| / 2 times
// (1 + e) cos b + i sign(a) (1 - e) sin b, and its squared modulus is also 1 + sinh^2 a - sin^2 b.
// The first form does not overflow, and the second does not cancel near 0.
struct LogCosh {
  static CPLX_INLINE Complex forward(Complex z, Complex) {
    const auto [e, e_minus_one] = exp(-2 * abs(z.re));
    const auto [cos, sin] = phasor(z.im);
    const Complex half{0.5f * (1 + e) * cos, 0.5f * with_sign_of(abs(e_minus_one), z.re) * sin};
    const Vec excess = fma(-sin, sin, e_minus_one * e_minus_one / (4 * e));
    const Ints near_one = abs(excess) < 0.5f;
    const Vec square = near_one ? 1 + excess : norm(half);
    // Near 1, the second term restores what rounding 1 + excess lost.
    return {fma(splat(0.5f), log(square), near_one ? 0.5f * (excess - (square - 1)) : abs(z.re)),
            angle(half)};
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> backward(ComplexOf<V> g, ComplexOf<V> z, ComplexOf<V> c,
                                           ComplexOf<V>&) {
    return times_conjugate(g, Tanh::forward(z, c));
  }
};

struct Sin {
  // p.re cosh b + i p.im sinh b. exp|b| comes in as two roots, since it may overflow alone.
  template <typename V>
  static CPLX_INLINE ComplexOf<V> hyperbolic(ComplexOf<V> p, V b) {
    const auto [e, e_minus_one] = exp(-2 * abs(b));
    const V root = exp(no_more_than(splat(by_width(88, 709)), 0.5f * abs(b))).value;
    return ComplexOf<V>{p.re * (1 + e), p.im * with_sign_of(0 - e_minus_one, value_of(b))} *
           (0.5f * root) * root;
  }
  static CPLX_INLINE Complex forward(Complex z, Complex) {
    const auto [cos, sin] = phasor(z.re);
    return hyperbolic<Vec>({sin, cos}, z.im);
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> backward(ComplexOf<V> g, ComplexOf<V> z, ComplexOf<V>,
                                           ComplexOf<V>&) {
    const auto [cos, sin] = phasor(z.re);
    return times_conjugate(g, hyperbolic<V>({cos, -sin}, z.im));
  }
};

// relu(r + b) z / r, as z + b z / r, which is exact at b = 0.
struct ModRelu {
  static CPLX_INLINE Ints is_off(Vec r, Vec b) { return (r + b <= 0) | (r == 0); }
  static CPLX_INLINE Complex forward(Complex z, Complex c) {
    const auto [r, u] = polar(z);
    return zero_where(is_off(r, c.re), z + u * c.re);
  }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Complex c, Complex& dc) {
    const auto [r, u] = polar(z);
    const auto [along, across] = times_conjugate(g, u);
    const Ints off = is_off(r, c.re);
    dc.re = off ? Vec{} : along;
    return zero_where(off, g + Complex{-u.im, u.re} * (across * c.re / r));
  }
};

struct ZRelu {
  static CPLX_INLINE Ints is_off(Complex z) {
    return ((z.re <= 0) | (z.im <= 0)) & (z.re == z.re) & (z.im == z.im);
  }
  static CPLX_INLINE Complex forward(Complex z, Complex) { return zero_where(is_off(z), z); }
  static CPLX_INLINE Complex backward(Complex g, Complex y, Complex, Complex&) {
    return zero_where(is_off(y), g);
  }
};

struct Cardioid {
  // (1 + cos) / 2, taken from the sine where the sum would cancel.
  static CPLX_INLINE Vec gain(Complex u) {
    return 0.5f * (u.re < 0 ? u.im * u.im / (1 - u.re) : 1 + u.re);
  }
  static CPLX_INLINE Complex forward(Complex z, Complex) { return z * gain(polar(z).direction); }
  static CPLX_INLINE Complex backward(Complex g, Complex z, Complex, Complex&) {
    const Complex u = polar(z).direction;
    return g * gain(u) + Complex{u.im, -u.re} * (0.5f * times_conjugate(g, u).re * u.im);
  }
};

// exp(i omega z - s^2 |z|^2), with c = omega + i s. Where the envelope is 0 the result is
// set to 0, since the other factors may have overflowed.
struct Gabor {
  template <typename V>
  static CPLX_INLINE V envelope(ComplexOf<V> z, ComplexOf<V> c) {
    const V scaled_re = c.im * z.re;
    return exp(-fma(z.im, fma(c.im * c.im, z.im, c.re), scaled_re * scaled_re)).value;
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> forward(ComplexOf<V> z, ComplexOf<V> c) {
    const V size = envelope(z, c);
    return phasor(zero_where(value_of(size) == 0, c.re * z.re)) * size;
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> backward(ComplexOf<V> g, ComplexOf<V> z, ComplexOf<V> c,
                                           ComplexOf<V>& dc) {
    const auto [along, across] = times_conjugate(g, forward(z, c));
    const ComplexOf<V> pulled = z * along;
    dc = {fma(across, z.re, -pulled.im), -2 * c.im * fma(pulled.re, z.re, pulled.im * z.im)};
    return ComplexOf<V>{across, -along} * c.re + z * (-2 * c.im * c.im * along);
  }
};

// z / (1 + |z|^2). Large values are scaled down, since |z|^2 overflows long before y underflows.
struct OddRational {
  template <typename V>
  static CPLX_INLINE ComplexOf<V> forward(ComplexOf<V> z, ComplexOf<V>) {
    const Ints large =
        no_less_than(abs(value_of(z.re)), abs(value_of(z.im))) > by_width(0x1p60, 0x1p500);
    const V scale = large ? splat(by_width(0x1p-70, 0x1p-600)) : splat(1);
    const ComplexOf<V> scaled = z * scale;
    return scaled * (1 / fma(scale, scale, norm(scaled))) * scale;
  }
  template <typename V>
  static CPLX_INLINE ComplexOf<V> backward(ComplexOf<V> g, ComplexOf<V> z, ComplexOf<V> c,
                                           ComplexOf<V>&) {
    const ComplexOf<V> y = forward(z, c);
    return g * Lorentzian::value(norm(z)) + y * (-2 * times_conjugate(g, y).re);
  }
};

// Under the names of cplx_kernels/_ops/activation/table.py, which has their traits. The identity
// comes first, and "real" is the identity written to a real output.
constexpr Formula kFormulas[] = {
    formula<Split<Identity>>("identity"),
    formula<Split<Identity>>("real"),
    smooth_formula<Tanh>("tanh"),
    formula<Split<Relu>>("relu"),
    smooth_formula<OfNorm<Abs2>>("abs2"),
    formula<Abs>("abs"),
    formula<Split<LeakyRelu>>("leaky_relu"),
    formula<PRelu>("prelu"),
    smooth_formula<Split<Gelu>>("gelu"),
    smooth_formula<Split<Silu>>("silu"),
    smooth_formula<Split<RealTanh>>("split_tanh"),
    smooth_formula<Split<Sigmoid>>("split_sigmoid"),
    formula<Split<Softshrink>>("softshrink"),
    formula<ModRelu>("modrelu"),
    formula<ZRelu>("zrelu"),
    formula<Cardioid>("cardioid"),
    smooth_formula<Gabor>("gabor"),
    smooth_formula<OfNorm<Gaussian>>("gaussian"),
    smooth_formula<OfNorm<Lorentzian>>("lorentzian"),
    smooth_formula<OddRational>("odd_rational"),
    smooth_formula<LogCosh>("log_cosh"),
    smooth_formula<Sin>("sin"),
};

}  // namespace cplx::CPLX_UNIT
