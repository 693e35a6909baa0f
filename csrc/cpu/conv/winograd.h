// Winograd's F(2x2, 3x3), with three real products for each complex one: 12 multiplications for
// each result and pair of channels, where Eq. 11 takes 36.
//
// Along one axis, pixels d0..d3 become (d0 - d2, d1 + d2, d2 - d1, d1 - d3). Each is multiplied by
// its own matrix of weights, giving m0..m3, and the two results are m0 + m1 + m2 and m1 - m2 - m3.
// So a result depends on no pixel outside its own window, and a NaN spreads no further than it
// should.
#pragma once

#include "../product/matrices.h"
#include "patches.h"
#include "unpack.h"

namespace cplx::CPLX_UNIT {

struct WinogradWorkspace {
  alignas(64) Real weights[InputLayout::kReals];
  // One row of the transformed window.
  alignas(64) Real pixels[4][kWinogradLanes / kTileCols * WeightLayout::kPanel];
  PartialSums<kSumBytes / 4 / sizeof(ComplexTile)> partial;
};

// The Columns of blocked.h, already in place.
struct TransformedColumns {
  const Real* planes;
  int lanes;
  Range range;
  Fetches& fetches;

  int count() const { return lanes; }
  void load(int64_t, int) const {}
  Lines upcoming() const { return fetches.next(); }
  MatrixColumns<PlainStep>::Panel panel(int i) const {
    return {planes + i * WeightLayout::kPanel, range, true};
  }
};

// The Sink that adds position (i, j) of the window to the phases that it is part of.
class ToPhases {
 public:
  ToPhases(const ImageTask<Real>& t, int i, int j, bool first_channels) {
    constexpr Real kSigns[2][4] = {{1, 1, 1, 0}, {0, 1, -1, -1}};
    for (int phase = 0; phase < 4; ++phase) {
      const int down = phase / 2, across = phase % 2;
      if (const Real sign = kSigns[down][i] * kSigns[across][j]) {
        uses_[count_++] = {sums_of(t, phase, t.first), sign,
                           first_channels && i == down && j == across};
      }
    }
  }

  Lines lines(int, int, int, int) const { return {}; }

  void take(int row, int col, int rows, int cols, const ComplexTile& tile) const {
    for (int use = 0; use < count_; ++use) {
      const auto [sums, sign, fresh] = uses_[use];
      for (int i = 0; i < rows; ++i) {
        for (int v = 0; v * kLanes < cols; ++v) {
          const SumRows to = sums.from(row + i);
          const Complex before = fresh ? Complex{} : to.get(col + v * kLanes), m = tile[i][v];
          to.set(col + v * kLanes,
                 {fma(splat(sign), m.re, before.re), fma(splat(sign), m.im, before.im)});
        }
      }
    }
  }

 private:
  struct {
    SumRows sums;
    Real sign;
    bool fresh;
  } uses_[4];
  int count_ = 0;
};

inline void transform_row(const ImageTask<Real>& t, const Patches<Real>& source, int i,
                          WinogradWorkspace& space) {
  constexpr int kRows[4][2] = {{0, 2}, {1, 2}, {2, 1}, {1, 3}};
  const Vec sign = splat(i == 1 ? 1 : -1);
  int64_t first[4], second[4];
  for (int j = 0; j < 4; ++j) {
    first[j] = t.phases->places[4 * kRows[i][0] + j],
    second[j] = t.phases->places[4 * kRows[i][1] + j];
  }
  const int64_t im = plane_size(source);
  const int lanes = t.lanes, channels = source.last - source.first;
  for (int k = 0; k < channels; ++k) {
    const Real* p = packed_channel(source, source.first + k);
    for (int lane = 0; lane < lanes; lane += kLanes, p += kLanes) {
      Complex d[4];
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        d[j] = {fma(sign, load(p + second[j]), load(p + first[j])),
                fma(sign, load(p + im + second[j]), load(p + im + first[j]))};
      }
      const Complex values[4] = {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        Real* to = space.pixels[j] + WeightLayout::at(k, lane);
        store(to, values[j].re), store(to + kIm * WeightLayout::kPlane, values[j].im);
        store(to + kSum * WeightLayout::kPlane, values[j].re + values[j].im);
      }
    }
  }
}

inline void winograd(const ImageTask<Real>& t, Patches<Real>& source, void* workspace) {
  auto& space = *static_cast<WinogradWorkspace*>(workspace);
  const int64_t start = t.first / t.channels * t.source_channels;
  for (int64_t k = 0; k < t.source_channels; k += t.channels_at_once) {
    const int64_t depth = at_most(t.channels_at_once, t.source_channels - k);
    pack_channels(source, start + k, start + k + depth, start + k + depth);
    Fetches fetches{k + depth == t.source_channels ? Runs::written_by(t) : Runs(),
                    Runs::after(source, start, start + t.source_channels)};
    for (int i = 0; i < 4; ++i) {
      transform_row(t, source, i, space);
      for (int j = 0; j < 4; ++j) {
        MatrixRows<PlainStep> rows(offset(t.phases->weight, 4 * i + j, t.first, k),
                                   t.last - t.first, true, space.weights, true);
        rows.then_read(Lines(offset(t.phases->weight, (4 * i + j + 1) % 16, t.first, k),
                             at_most(kStripRows, rows.count()), depth));
        TransformedColumns columns{space.pixels[j], int(t.lanes), {source.huge}, fetches};
        multiply_block<PlainStep>(rows, columns, Depth(depth), terms_of(true, true, false),
                                  space.partial, ToPhases(t, i, j, k == 0));
      }
    }
  }
}

}  // namespace cplx::CPLX_UNIT
