// Evenly spaced pixels or taps along an axis, of which some may lie outside it.
#pragma once

#include "../runtime/views.h"

namespace cplx {

// Of `count` elements, those in [low, high) exist. Element i is at index first + i step.
struct Progression {
  int64_t first, step;
  int64_t low, high, count;

  CPLX_INLINE constexpr int64_t at(int64_t i) const { return first + i * step; }
  CPLX_INLINE constexpr int64_t existing() const { return high - low; }
};

namespace {

constexpr int64_t floor_div(int64_t a, int64_t b) { return a >= 0 ? a / b : -ceil_div(-a, b); }

// The elements that exist are those with an index in [0, limit).
constexpr Progression within(int64_t limit, int64_t first, int64_t step, int64_t count) {
  const int64_t start = step > 0 ? first : limit - 1 - first, pace = step > 0 ? step : -step;
  const int64_t low = start >= 0 ? 0 : at_most(count, ceil_div(-start, pace));
  const bool all = start + (count - 1) * pace < limit;
  return {first, step, low, all ? count : at_least(low, floor_div(limit - 1 - start, pace) + 1),
          count};
}

}  // namespace
}  // namespace cplx
