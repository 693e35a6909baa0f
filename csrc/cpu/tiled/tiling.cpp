#include "tiling.h"

#include <algorithm>
#include <numeric>

namespace cplx {
namespace {

Indices digits(int64_t index, const TileAxis* axes, int64_t TileAxis::* base) {
  const int64_t inner = axes[2].*base, middle = axes[1].*base;
  return {index / inner / middle, index / inner % middle, index % inner};
}

}  // namespace

TileAxis::TileAxis(const SpatialAxis& a, bool transposed, int size, int taps)
    : size(size), taps(taps), outputs(size - taps + 1), axis_(a), transposed_(transposed) {
  const int64_t common = std::gcd(a.stride, a.dilation);
  period_ = a.stride / common, spacing_ = a.dilation / common;
  const int64_t sets = at_most(period_, a.taps), cuts = ceil_div(a.taps, period_ * taps);
  phases = transposed ? sets : 1;
  parts =
      transposed ? cuts : (cuts - 1) * sets + at_most(sets, a.taps - (cuts - 1) * period_ * taps);
  // Position q is narrow pixel q, or in phase r wide pixel q stride + r dilation - padding.
  first_ = transposed ? -floor_div((sets - 1) * a.dilation - a.padding, a.stride) : 0;
  const int64_t positions =
      transposed ? at_least(1, (a.wide - 1 + a.padding) / a.stride + 1 - first_) : a.narrow;
  in_a_row = ceil_div(positions, spacing_ * outputs);
  tiles = at_most(spacing_, positions) * in_a_row;
}

int64_t TileAxis::corner(int64_t tile) const {
  return first_ + tile / in_a_row + tile % in_a_row * outputs * spacing_;
}

Progression TileAxis::source(int64_t tile, int64_t part, int64_t count) const {
  if (transposed_) {
    return within(axis_.narrow, corner(tile) - ((part + 1) * taps - 1) * spacing_, spacing_, count);
  }
  const int64_t tap = part % period_ + part / period_ * period_ * taps;
  return within(axis_.wide, corner(tile) * axis_.stride + tap * axis_.dilation - axis_.padding,
                axis_.stride * spacing_, count);
}

Progression TileAxis::target(int64_t tile, int64_t phase, int64_t count) const {
  if (!transposed_) return within(axis_.narrow, corner(tile), spacing_, count);
  return within(axis_.wide, corner(tile) * axis_.stride + phase * axis_.dilation - axis_.padding,
                axis_.stride * spacing_, count);
}

Progression TileAxis::interleaved_target(int64_t tile, int64_t count) const {
  return within(axis_.wide, corner(tile) * axis_.stride - axis_.padding, 1, count * phases);
}

Progression TileAxis::window(int64_t part, int64_t phase) const {
  if (transposed_)
    return within(axis_.taps, phase + ((part + 1) * taps - 1) * period_, -period_, taps);
  return within(axis_.taps, part % period_ + part / period_ * period_ * taps, period_, taps);
}

Indices Tiling::part(int64_t index) const { return digits(index, axes, &TileAxis::parts); }
Indices Tiling::phase(int64_t index) const { return digits(index, axes, &TileAxis::phases); }

ChannelBlock Tiling::source_block(int64_t index) const {
  const int64_t first = index / parts * width;
  return {first, int(at_most(width, source_channels - first)), part(index % parts)};
}

ChannelBlock Tiling::target_block(int64_t index) const {
  const int64_t first = index / phases * width;
  return {first, int(at_most(width, target_channels - first)), phase(index % phases)};
}

TileRun Tiling::run_at(int64_t tile, int64_t most) const {
  const int64_t in_a_sample = axes[0].tiles * axes[1].tiles * axes[2].tiles;
  const Indices first = digits(tile % in_a_sample, axes, &TileAxis::tiles);
  return {tile / in_a_sample, first, at_most(most, axes[2].in_a_row - first[2] % axes[2].in_a_row)};
}

}  // namespace cplx
