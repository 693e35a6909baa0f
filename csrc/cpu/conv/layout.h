// How a block of pixels is packed, so that every tap of the window is a shift along the lanes.
//
// The batch counts as a fourth axis, the outermost. A block is a box of positions on a grid: the
// narrow pixels, or for a transposed convolution the wide ones of one phase of the stride, so that
// no zeros are multiplied. The source pixels under a block are packed once, line after line, with
// the halo that its taps reach and with zeros for padding. Lane i of tap t is then packed[place(t)
// + i]. The lanes that fall on a halo are computed too, and dropped.
//
// Taps whose pixels lie between each other's, as under a stride, or far from them, read separate
// copies. So may all taps of a short axis, where a halo would waste many lanes.
#pragma once

#include <vector>

#include "kernels.h"

namespace cplx {

constexpr int kAxes = kSpatialAxes + 1;

// Position q of the grid reads source pixel q step + offset, and adds to target q phases + phase.
struct GridTap {
  int64_t offset, phase;
  int64_t copy = 0, shift = 0;
};

struct GridAxis {
  int64_t source, grid, target, step = 1, phases = 1;
  std::vector<GridTap> taps;

  int64_t block = 1, halo = 0, pitch = 1;
  std::vector<int64_t> copies;  // the offset of each one's first pixel

  // Sets the block's length, and shares the taps out among copies.
  void cut(int64_t length, bool separate);
  int64_t blocks() const { return ceil_div(grid, block); }
};

class Layout {
 public:
  // The source is the wide image, unless `transposed`.
  Layout(int64_t batch, const SpatialAxis* spatial, bool transposed);

  // Chooses blocks of at most `most_lanes`, for which cost(*this) is least.
  template <typename Cost>
  void choose(int64_t most_lanes, Cost cost) {
    Choice best{};
    double least = -1;
    for (const Choice& choice : choices(most_lanes)) {
      apply(choice);
      const double found = cost(*this);
      if (least < 0 || found < least) least = found, best = choice;
    }
    apply(best);
    place_taps();
  }

  // The taps of each phase, outermost axis first: their indices in the window, and their places.
  struct Window {
    std::vector<int64_t> taps, places;
  };
  std::vector<Window> phases;
  GridAxis axes[kAxes];
  int64_t lanes, copies, copy_size, channel_size, blocks, taps;

  const GridAxis& inner() const { return axes[kAxes - 1]; }
  int64_t lines() const { return channel_size / (inner().block + inner().halo); }
  // An estimate, in cycles, for one channel of one block.
  double packing_cost(bool channels_last) const;

  // What a block reads. The segments cover a packed channel.
  void sources(int64_t block, std::vector<Segment>& segments) const;
  // What it writes, in the given phase of the outer axes. Returns the lanes that this takes.
  int64_t targets(int64_t block, int64_t outer_phase, std::vector<Segment>& segments) const;

 private:
  struct Choice {
    int64_t most_lanes, width;
    int separate;  // this many inner axes have a copy for each tap
  };
  std::vector<Choice> choices(int64_t most_lanes) const;
  void apply(const Choice& choice);
  void place_taps();
  void corner_of(int64_t block, int64_t (&corner)[kAxes]) const;
};

}  // namespace cplx
