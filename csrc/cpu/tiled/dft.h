// Short DFTs in registers, each lane on its own.
#pragma once

#include "../simd/prefetch.h"
#include "cells.h"

namespace cplx::CPLX_UNIT {

// cos(2 pi k / n), by its series.
constexpr double cosine(int k, int n) {
  const double x = 6.283185307179586 * (k % n) / n;
  double sum = 0, term = 1;
  for (int i = 2; i < 60; i += 2) sum += term, term *= -x * x / (i * (i - 1));
  return sum;
}
constexpr double sine(int k, int n) { return cosine(4 * k + 3 * n, 4 * n); }

// Calls visit.operator()<i>() for each i below the count.
template <int kCount>
CPLX_INLINE void unrolled(auto visit) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
    (visit.template operator()<kIndex>(), ...);
  }(std::make_integer_sequence<int, kCount>());
}
#define CPLX_EACH(i) [&]<int i>() __attribute__((always_inline))

CPLX_INLINE Complex plus_times(Complex sum, Real factor, Complex z) {
  return {fma(splat(factor), z.re, sum.re), fma(splat(factor), z.im, sum.im)};
}
CPLX_INLINE Complex times_minus_i(Complex z) { return {z.im, -z.re}; }

// a + w b and a - w b, for w = exp(-2 pi i k / n).
template <int k, int n>
CPLX_INLINE void butterfly(Complex a, Complex b, Complex& plus, Complex& minus) {
  if constexpr (4 * k >= n) {
    butterfly<4 * k - n, 4 * n>(a, times_minus_i(b), plus, minus);
  } else if constexpr (k == 0) {
    plus = a + b, minus = a - b;
  } else {
    constexpr Real kCosine = cosine(k, n), kTangent = sine(k, n) / cosine(k, n);
    const Complex turned = plus_times(b, kTangent, times_minus_i(b));
    plus = plus_times(a, kCosine, turned), minus = plus_times(a, -kCosine, turned);
  }
}

// out[f] = the sum of in[j] exp(-2 pi i j f / n).
template <int n>
CPLX_INLINE void dft(const Complex (&in)[n], Complex (&out)[n]) {
  constexpr int kHalf = n / 2;
  if constexpr (n == 1) {
    out[0] = in[0];
  } else if constexpr (n % 2) {
    Complex sums[kHalf], differences[kHalf];
    out[0] = in[0];
    unrolled<kHalf>(CPLX_EACH(j) {
      sums[j] = in[j + 1] + in[n - 1 - j], differences[j] = in[j + 1] - in[n - 1 - j];
      out[0] = out[0] + sums[j];
    });
    unrolled<kHalf>(CPLX_EACH(f) {
      Complex even = in[0], odd;
      unrolled<kHalf>(CPLX_EACH(j) {
        constexpr Real kCosine = cosine((j + 1) * (f + 1), n), kSine = sine((j + 1) * (f + 1), n);
        even = plus_times(even, kCosine, sums[j]);
        odd = j ? plus_times(odd, kSine, differences[j]) : differences[j] * splat(kSine);
      });
      butterfly<1, 4>(even, odd, out[f + 1], out[n - 1 - f]);
    });
  } else {
    // If the half is odd, the second sequence starts half way round, and needs no twiddle factors.
    constexpr int kStart = kHalf % 2 ? kHalf : 1;
    Complex first[kHalf], second[kHalf], a[kHalf], b[kHalf];
    unrolled<kHalf>(CPLX_EACH(j) { first[j] = in[2 * j], second[j] = in[(2 * j + kStart) % n]; });
    dft(first, a), dft(second, b);
    unrolled<kHalf>(
        CPLX_EACH(f) { butterfly<f * kStart % n, n>(a[f], b[f], out[f], out[f + kHalf]); });
  }
}

template <int n, bool kWithSum, bool kPadded>
void transform_with(const Dfts& job) {
  const Dfts d = job;
  const int lanes = lanes_of(d.channels);
  // The backward transform is the forward one with all results but the first in reverse.
  const int64_t turn = d.backward ? n * d.along.to : 0,
                step = d.backward ? -d.along.to : d.along.to;
  for (int64_t i = 0; i < d.outer.count; ++i) {
    for (int64_t j = 0; j < d.inner.count; ++j) {
      for (int lane = 0; lane < lanes; lane += kLanes) {
        const Real* from = d.from + i * d.outer.from + j * d.inner.from + lane;
        Real* to = d.to + i * d.outer.to + j * d.inner.to + lane;
        Complex in[n], out[n];
        unrolled<n>(CPLX_EACH(k) {
          in[k] = Complex{};
          if (kPadded && (k < d.low || k >= d.high)) return;
          in[k] = load_cell(from), from = opaque(from + d.along.from);
        });
        dft(in, out);
        unrolled<n>(CPLX_EACH(k) {
          store_cell(to, out[k]);
          if (kWithSum && lane == 0 && d.outer.to) {
            for (int line = 0; line < 3 * kWidth; line += kLineReals)
              prefetch(to, d.outer.to + line);
          }
          if constexpr (kWithSum) store(to + kCell, out[k].re + out[k].im);
          to = opaque(to + (k ? step : turn + step));
        });
      }
    }
  }
}

inline void transform(const Dfts& d) {
  unrolled<sizeof(kDftSizes) / sizeof(int)>(CPLX_EACH(i) {
    constexpr int n = kDftSizes[i];
    if (d.along.count != n) return;
    d.with_sum            ? transform_with<n, true, true>(d)
    : d.high - d.low == n ? transform_with<n, false, false>(d)
                          : transform_with<n, false, true>(d);
  });
}

}  // namespace cplx::CPLX_UNIT
