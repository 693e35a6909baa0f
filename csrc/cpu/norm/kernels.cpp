// The passes of a norm; kernels.h says what each one does.
#include "../epilogue/epilogue.h"
#include "walk.h"

namespace cplx::CPLX_UNIT {
namespace {

// Sums are in double precision, in which the products of floats are exact. In float32 the thin
// direction of nearly collinear parts would be lost, and the squares of large values would
// overflow.
template <bool kSetsVary>
void measure_with(const Real* x, const Span& span, const Real* pivots, double* out) {
  constexpr int kColumns = kSetsVary ? kRun / kDoubleLanes : 1;
  Doubles sums[kMomentSums][kColumns] = {}, origin[2][kColumns];
  for (int i = 0; i < 2 * kColumns; ++i) {
    for (int lane = 0; lane < kDoubleLanes; ++lane) {
      origin[i / kColumns][i % kColumns][lane] = pivots[kSetsVary ? i * kDoubleLanes + lane : i];
    }
  }
  const auto add = [&](int column, Doubles re, Doubles im) __attribute__((always_inline)) {
    const int i = kSetsVary ? column : 0;
    re -= origin[0][i], im -= origin[1][i];
    sums[0][i] += re, sums[1][i] += im;
    sums[2][i] += re * re, sums[3][i] += re * im, sums[4][i] += im * im;
  };
  for_each_run(span, [&](const Run& run) __attribute__((always_inline)) {
    for (int v = 0; v < run.vectors(); ++v) {
      // Lanes past the end hold the pivot, and so add nothing.
      const Complex z =
          run.padded(v, run.get(x, v), set_entries<kSetsVary>(pivots, run, v).pair(0));
      add(v * kPieces, widened<0>(z.re), widened<0>(z.im));
      if (kPieces > 1) add(v * kPieces + 1, widened<kPieces - 1>(z.re), widened<kPieces - 1>(z.im));
    }
  });
  if constexpr (kSetsVary) {
    __builtin_memcpy(out, sums, sizeof(sums));
  } else {
    for (int k = 0; k < kMomentSums; ++k) out[k] = sum_of_lanes_in_double(sums[k][0]);
  }
}

template <bool kSetsVary>
__attribute__((noinline)) void standardize_exactly(Complex& z, const double* exact) {
  Real re[kLanes], im[kLanes];
  store(re, z.re), store(im, z.im);
  for (int i = 0; i < kLanes; ++i) {
    const auto entry = [&](int k) { return kSetsVary ? exact[k * kRun + i] : exact[k]; };
    const double d_re = re[i] - entry(kCentre), d_im = im[i] - entry(kCentre + 1);
    re[i] = entry(kW) * d_re + entry(kW + 1) * d_im;
    im[i] = entry(kW + 1) * d_re + entry(kW + 2) * d_im;
  }
  z = {load(re), load(im)};
}

template <bool kSetsVary>
CPLX_INLINE void standardize(const Real* x, const Run& run, const Tables<Real>& t, Complex* out) {
  if (__builtin_expect(!kDouble && t.exact, 0)) {
    for (int v = 0; v < run.vectors(); ++v) {
      out[v] = run.get(x, v);
      standardize_exactly<kSetsVary>(out[v], t.exact + kSetsVary * v * kLanes);
    }
    return;
  }
  for (int v = 0; v < run.vectors(); ++v) {
    const auto set = set_entries<kSetsVary>(t.sets, run, v);
    out[v] = set.symmetric_times(kW, run.get(x, v) - set.pair(kCentre), set.pair(kShift));
  }
}

// Writes z, which may be `standard` itself, and returns the activation's coefficients.
template <bool kChannelsVary>
CPLX_INLINE Coefficients scale_and_shift(const Norm<Real>& norm, const Run& run,
                                         const Tables<Real>& t, const Complex* standard, Complex* z,
                                         Complex* coefficients) {
  const bool each = kChannelsVary && norm.activation.parameter.data;
  for (int v = 0; v < run.vectors(); ++v) {
    const Entries<kChannelsVary> channel(t.channels, t.pitch, run, v);
    z[v] = channel.times(kWeight, kWeight + 1, kWeight + 2, kWeight + 3, standard[v],
                         channel.pair(kBias));
    if (each || v == 0) coefficients[v] = channel.pair(kCoefficients);
  }
  return {coefficients, each};
}

template <Varying kVarying>
void apply_with(const NormForward<Real>& f, const Span& span, const Tables<Real>& tables) {
  const Tables<Real> t = tables;
  Real* const y = f.y;
  const bool complex = !f.real_valued;
  for_each_run(span, [&](const Run& run) __attribute__((always_inline)) {
    Complex stage[kRunVectors], kept[kRunVectors];
    standardize<kVarying == Varying::kBoth>(f.x, run, t, stage);
    const Coefficients coefficients =
        scale_and_shift<kVarying != Varying::kNothing>(f, run, t, stage, stage, kept);
    if (f.activation.formula != kIdentity) {
      activate(f.activation.formula, stage, run.vectors(), coefficients);
    }
    for (int v = 0; v < run.vectors(); ++v) run.put(y, v, stage[v], complex);
  });
}

template <Varying kVarying>
void pull_back_with(const NormBackward<Real>& b, const Span& span, const Tables<Real>& tables,
                    Real* channel_sums, double* set_sums) {
  constexpr bool kChannelsVary = kVarying != Varying::kNothing;
  const Tables<Real> t = tables;
  const Real* const grad = b.grad;
  Real* const dx = b.dx;
  const bool complex = !b.real_valued, learns = b.activation.parameter.data;
  // Of the one channel, or else of the one set. Each run is summed alone first, to round less.
  Vec totals[kChannelEntries] = {};
  for_each_run(span, [&](const Run& run) __attribute__((always_inline)) {
    Complex standard[kRunVectors], dz[kRunVectors], shares[kRunVectors];
    const int vectors = run.vectors();
    standardize<kVarying == Varying::kBoth>(b.x, run, t, standard);
    standard[vectors - 1] = run.padded(vectors - 1, standard[vectors - 1], Complex{});
    for (int v = 0; v < vectors; ++v) dz[v] = run.get(grad, v, complex);
    if (b.activation.formula != kIdentity) {
      // The forward pass saved nothing but x, so this repeats it.
      Complex saved[kRunVectors], kept[kRunVectors];
      const auto coefficients = scale_and_shift<kChannelsVary>(b, run, t, standard, saved, kept);
      if (b.saves_output) activate(b.activation.formula, saved, vectors, coefficients);
      for (int v = 0; learns && v < vectors; ++v) shares[v] = Complex{};
      pull_back(b.activation.formula, dz, saved, vectors, coefficients, learns ? shares : nullptr);
    }

    Vec sums[kChannelEntries] = {};
    for (int v = 0; v < vectors; ++v) {
      const auto add_to_run = [&](int k, Vec a, Vec b) { sums[k] = fma(a, b, sums[k]); };
      const auto add_to_channel = [&](int k, Vec a, Vec b) {
        if (!kChannelsVary) return add_to_run(k, a, b);
        Real* sum = channel_sums + k * t.pitch + run.col + v * kLanes;
        store(sum, fma(a, b, load(sum)));
      };
      const Complex s = standard[v], d = dz[v];
      const auto add_outer = [&](auto add, Complex g) __attribute__((always_inline)) {
        add(0, g.re, splat(1)), add(1, g.im, splat(1));
        add(2, g.re, s.re), add(3, g.re, s.im), add(4, g.im, s.re), add(5, g.im, s.im);
      };
      const Entries<kChannelsVary> channel(t.channels, t.pitch, run, v);
      const Complex g = channel.times(kWeight, kWeight + 2, kWeight + 1, kWeight + 3, d, Complex{});
      add_outer(add_to_channel, d);
      if (kVarying == Varying::kChannels) add_outer(add_to_run, g);
      if (learns) {
        add_to_channel(kCoefficients, shares[v].re, splat(1));
        add_to_channel(kCoefficients + 1, shares[v].im, splat(1));
      }
      if (dx) run.put(dx, v, g);
    }
    for (int k = 0; kVarying != Varying::kBoth && k < kChannelEntries; ++k) totals[k] += sums[k];
  });
  if (kVarying == Varying::kNothing) {
    for (int k = 0; k < kChannelEntries; ++k) channel_sums[k] += sum_of_lanes(totals[k]);
  } else if (kVarying == Varying::kChannels) {
    for (int k = 0; k < kAverages; ++k) set_sums[k] = sum_of_lanes(totals[k]);
  }
}

template <bool kSetsVary>
void correct_with(const NormBackward<Real>& b, const Span& span, const Tables<Real>& tables) {
  const Tables<Real> t = tables;
  Real* const dx = b.dx;
  for_each_run(span, [&](const Run& run) __attribute__((always_inline)) {
    Complex standard[kRunVectors];
    standardize<kSetsVary>(b.x, run, t, standard);
    for (int v = 0; v < run.vectors(); ++v) {
      const auto set = set_entries<kSetsVary>(t.sets, run, v);
      const Complex explained = set.symmetric_times(kK, standard[v], set.pair(kDrift));
      run.put(dx, v, set.symmetric_times(kW, run.get(dx, v) - explained, Complex{}));
    }
  });
}

using enum Varying;

void measure(const Real* x, const Span& span, bool sets_vary, const Real* pivots, double* sums) {
  (sets_vary ? measure_with<true> : measure_with<false>)(x, span, pivots, sums);
}

void apply(const NormForward<Real>& f, const Span& span, const Tables<Real>& t) {
  constexpr decltype(&apply) kBy[] = {apply_with<kNothing>, apply_with<kChannels>,
                                      apply_with<kBoth>};
  kBy[int(t.varying)](f, span, t);
}

void pull_back_span(const NormBackward<Real>& b, const Span& span, const Tables<Real>& t,
                    Real* channel_sums, double* set_sums) {
  constexpr decltype(&pull_back_span) kBy[] = {pull_back_with<kNothing>, pull_back_with<kChannels>,
                                               pull_back_with<kBoth>};
  kBy[int(t.varying)](b, span, t, channel_sums, set_sums);
}

void correct(const NormBackward<Real>& b, const Span& span, const Tables<Real>& t) {
  (t.varying == kBoth ? correct_with<true> : correct_with<false>)(b, span, t);
}

}  // namespace
}  // namespace cplx::CPLX_UNIT

namespace cplx {
CPLX_KERNELS(NormKernels) = {CPLX_UNIT::measure, CPLX_UNIT::apply, CPLX_UNIT::pull_back_span,
                             CPLX_UNIT::correct};
}
