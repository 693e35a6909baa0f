// The four passes of a norm. They know nothing of sets or channels: they walk over rows of
// elements, and read what they need from tables that have an entry for each column, or one for all.
#pragma once

#include "../runtime/machine.h"
#include "api.h"

namespace cplx {

// The most elements that a pass works on at a time, and so the widest table of sets.
template <typename Real>
constexpr int kRunOf = 512 / sizeof(Real);

// Positions [begin, end) of rows of `length` elements, which start at `offset`, `stride` apart.
struct Span {
  int64_t offset, length, stride, begin, end;
};

enum class Varying {
  kNothing,   // the span is of one channel and one set
  kChannels,  // one set, with a channel for each column
  kBoth,      // a channel and a set for each column
};

// Where a set's entries start. With W = (V + eps I)^(-1/2), and W and K as (rr, ri, ii):
//
//   standard = W (x - centre) + shift,   dx = W (g - drift - K standard)
//
// The centre is the rounded mean, and the shift makes up for the rounding.
enum SetEntry { kCentre = 0, kW = 2, kShift = 5, kDrift = 7, kK = 9, kSetEntries = 12 };
// The first five, unrounded, for sets whose W cancels too many digits.
constexpr int kExactEntries = 5;
// Where a channel's entries start. The sums of their gradients are in the same order.
enum ChannelEntry { kBias = 0, kWeight = 2, kCoefficients = 6, kChannelEntries = 8 };
// The sums of d = x - pivot: its parts, then re re, re im and im im.
constexpr int kMomentSums = 5;
// The sums of g, and of g standard^T.
constexpr int kAverages = 6;

// Entry k of column c is at k * pitch + c. A vector may be read at any column. Tables of sets have
// a pitch of kRunOf if sets vary, and otherwise of 1.
template <typename Real>
struct Tables {
  Varying varying;
  const Real* sets;
  const double* exact;  // optional
  const Real* channels;
  int64_t pitch;
};

template <typename Real>
struct NormKernels {
  // Writes a table of sums, given one of pivots.
  void (*measure)(const Real* x, const Span&, bool sets_vary, const Real* pivots, double* sums);
  void (*apply)(const NormForward<Real>&, const Span&, const Tables<Real>&);
  // Leaves g in dx. Adds to the channels' sums: a table with the pitch of theirs, or of 1 if
  // nothing varies. If only channels vary, also writes the set's kAverages sums.
  void (*pull_back)(const NormBackward<Real>&, const Span&, const Tables<Real>&, Real* channel_sums,
                    double* set_sums);
  // Turns g into dx.
  void (*correct)(const NormBackward<Real>&, const Span&, const Tables<Real>&);
};

}  // namespace cplx
