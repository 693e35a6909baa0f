#include "layout.h"

#include <algorithm>

namespace cplx {
namespace {

int64_t modulo(int64_t a, int64_t b) { return (a % b + b) % b; }

// Adds a segment, or lengthens the last one if this carries on from it.
void append(std::vector<Segment>& segments, const Segment& next, int64_t step, int64_t phases) {
  if (!segments.empty()) {
    Segment& last = segments.back();
    last.span = next.at - last.at;
    if (last.span * phases == last.count && last.sample == next.sample &&
        last.pixel + last.count * step == next.pixel) {
      last.count += next.count;
      return;
    }
  }
  segments.push_back(next);
}

}  // namespace

void GridAxis::cut(int64_t length, bool separate) {
  block = length, halo = 0;
  copies.clear();
  // Offsets ascend or descend along the window. Those that may share a copy are a period apart.
  const int64_t count = taps.size();
  const bool descends = taps[0].offset > taps.back().offset;
  const auto nth = [&](int64_t i) -> GridTap& { return taps[descends ? count - 1 - i : i]; };
  int64_t period = 1;
  while (period < count && (nth(period).offset - nth(0).offset) % step != 0) ++period;
  for (int64_t i = 0; i < count; ++i) {
    GridTap& tap = nth(i);
    const int64_t gap = i < period ? -1 : (tap.offset - nth(i - period).offset) / step;
    if (gap >= 0 && gap <= (separate ? 0 : block)) {
      tap.copy = nth(i - period).copy, tap.shift = nth(i - period).shift + gap;
      halo = std::max(halo, tap.shift);
    } else {
      tap.copy = copies.size(), tap.shift = 0;
      copies.push_back(tap.offset);
    }
  }
}

Layout::Layout(int64_t batch, const SpatialAxis* spatial, bool transposed) : taps(1) {
  axes[0] = {batch, batch, batch, 1, 1, {{0, 0}}};
  for (int a = 1; a < kAxes; ++a) {
    const SpatialAxis& s = spatial[a - 1];
    axes[a] = transposed ? GridAxis{s.narrow, ceil_div(s.wide, s.stride), s.wide, 1,
                                    std::min(s.stride, s.wide)}
                         : GridAxis{s.wide, s.narrow, s.narrow, s.stride, 1};
    for (int64_t t = 0; t < s.taps; ++t) {
      const int64_t reach = t * s.dilation - s.padding, phase = modulo(reach, s.stride);
      axes[a].taps.push_back(transposed ? GridTap{(phase - reach) / s.stride, phase}
                                        : GridTap{reach, 0});
    }
    taps *= s.taps;
  }
}

std::vector<Layout::Choice> Layout::choices(int64_t most_lanes) const {
  std::vector<Choice> all;
  for (int separate = 0; separate < kAxes; ++separate) {
    if (separate && axes[kAxes - separate].taps.size() == 1) continue;
    for (int64_t lanes = most_lanes; lanes >= 32; lanes = lanes * 7 / 8 / 16 * 16) {
      for (int64_t limit = lanes, last = 0; limit >= 32; limit /= 2) {
        const int64_t width = at_most(inner().grid, even_piece(inner().grid, limit, 16));
        if (width != last) all.push_back({lanes, last = width, separate});
      }
    }
  }
  return all;
}

void Layout::apply(const Choice& choice) {
  lanes = copies = blocks = 1;
  int64_t pitch = 1;
  for (int a = kAxes - 1; a >= 0; --a) {
    GridAxis& axis = axes[a];
    const int64_t room = at_least(0, choice.most_lanes - lanes) / pitch + 1;
    axis.cut(a == kAxes - 1 ? choice.width : even_piece(axis.grid, room, 1),
             a >= kAxes - choice.separate);
    axis.pitch = pitch;
    lanes += (axis.block - 1) * pitch;
    pitch *= axis.block + axis.halo;
    copies *= axis.copies.size(), blocks *= axis.blocks();
  }
  // The last vector of any tap stays within its copy. An odd number of lines spreads the channels
  // over the cache's sets.
  copy_size = round_up(pitch + 15, 16);
  channel_size = copies * copy_size | 16;
}

void Layout::place_taps() {
  phases.assign(axes[1].phases * axes[2].phases * axes[3].phases, {});
  for (int64_t index = 0; index < taps; ++index) {
    int64_t phase = 0, copy = 0, shift = 0, later = taps;
    bool used = true;
    for (const GridAxis& axis : axes) {
      later /= axis.taps.size();
      const GridTap& tap = axis.taps[index / later % axis.taps.size()];
      used &= tap.phase < axis.phases;
      phase = phase * axis.phases + tap.phase, copy = copy * axis.copies.size() + tap.copy;
      shift += tap.shift * axis.pitch;
    }
    if (!used) continue;
    phases[phase].taps.push_back(index);
    phases[phase].places.push_back(copy * copy_size + shift);
  }
}

double Layout::packing_cost(bool channels_last) const {
  if (channels_last) return channel_size * 2.5;
  const int64_t width = inner().block + inner().halo, step = inner().step;
  const double per_vector = step == 1 ? 24 : step == 2 ? 32 : 64;
  return double(channel_size) / width * (ceil_div(width, 16) * per_vector + 12);
}

void Layout::corner_of(int64_t block, int64_t (&corner)[kAxes]) const {
  for (int a = kAxes - 1; a >= 0; block /= axes[a--].blocks()) {
    corner[a] = block % axes[a].blocks() * axes[a].block;
  }
}

void Layout::sources(int64_t block, std::vector<Segment>& segments) const {
  int64_t corner[kAxes];
  corner_of(block, corner);
  segments.assign(1, {});
  for (int64_t copy = 0; copy < copies; ++copy) {
    // Along each axis, places [low, high) of this copy lie within the image, from `start` on.
    int64_t start[kAxes], low[kAxes], high[kAxes];
    for (int64_t a = kAxes - 1, rest = copy; a >= 0; rest /= axes[a--].copies.size()) {
      const GridAxis& axis = axes[a];
      start[a] = corner[a] * axis.step + axis.copies[rest % axis.copies.size()];
      low[a] = ceil_div(at_least(0, -start[a]), axis.step);
      high[a] = std::min(std::min(axis.block, axis.grid - corner[a]) + axis.halo,
                         ceil_div(at_least(0, axis.source - start[a]), axis.step));
    }
    const auto source = [&](int a, int64_t i) { return start[a] + i * axes[a].step; };
    for (int64_t n = low[0]; low[3] < high[3] && n < high[0]; ++n) {
      for (int64_t d = low[1]; d < high[1]; ++d) {
        for (int64_t h = low[2]; h < high[2]; ++h) {
          const int64_t at = n * axes[0].pitch + d * axes[1].pitch + h * axes[2].pitch + low[3];
          const int64_t line = source(1, d) * axes[2].source + source(2, h);
          append(segments,
                 {copy * copy_size + at, high[3] - low[3], 0, source(0, n),
                  line * axes[3].source + source(3, low[3])},
                 inner().step, 1);
        }
      }
    }
  }
  segments.back().span = channel_size - segments.back().at;
}

int64_t Layout::targets(int64_t block, int64_t outer_phase, std::vector<Segment>& segments) const {
  int64_t corner[kAxes], start[kAxes], count[kAxes];
  corner_of(block, corner);
  const int64_t phase[kAxes] = {0, outer_phase / axes[2].phases, outer_phase % axes[2].phases, 0};
  for (int a = 0; a < kAxes; ++a) {
    start[a] = corner[a] * axes[a].phases + phase[a];
    count[a] = at_most(axes[a].block, ceil_div(axes[a].target - start[a], axes[a].phases));
  }
  const int64_t length = at_most(count[3] * inner().phases, inner().target - start[3]);
  const auto target = [&](int a, int64_t i) { return start[a] + i * axes[a].phases; };
  segments.clear();
  int64_t used = 0;
  for (int64_t n = 0; n < count[0]; ++n) {
    for (int64_t d = 0; d < count[1]; ++d) {
      for (int64_t h = 0; h < count[2]; ++h) {
        const int64_t at = n * axes[0].pitch + d * axes[1].pitch + h * axes[2].pitch;
        const int64_t line = target(1, d) * axes[2].target + target(2, h);
        append(segments, {at, length, 0, target(0, n), line * axes[3].target + start[3]}, 1,
               inner().phases);
        used = at + count[3];
      }
    }
  }
  if (used) segments.back().span = round_up(used, 16) - segments.back().at;
  return used;
}

}  // namespace cplx
