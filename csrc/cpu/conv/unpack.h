// Takes a block's sums through the epilogue and into the image, without the lanes of the halo.
#pragma once

#include "../epilogue/epilogue.h"
#include "kernels.h"

namespace cplx::CPLX_UNIT {

// Rows of sums, each with its real parts and then its imaginary parts.
struct SumRows {
  Real* data;
  int64_t pitch;

  SumRows from(int64_t row) const { return {data + 2 * row * pitch, pitch}; }
  CPLX_INLINE Complex get(int64_t lane) const {
    return {load(data + lane), load(data + pitch + lane)};
  }
  CPLX_INLINE void set(int64_t lane, Complex z) const {
    store(data + lane, z.re), store(data + pitch + lane, z.im);
  }
};

inline SumRows sums_of(const ImageTask<Real>& t, int64_t phase, int64_t channel) {
  return SumRows{t.sums, t.sums_pitch}.from(phase * (t.last - t.first) + channel - t.first);
}

// A stage of pieces of lines is found once, and then taken through the epilogue in each channel.
template <int kPhases>
void unpack_channels_first(const ImageTask<Real>& t) {
  const int64_t phases = kPhases ? kPhases : t.phase_count;
  Piece pieces[kStage];
  int64_t starts[kStage];  // counting the lanes of all phases, interleaved
  int count = 0;
  const auto flush = [&] {
    for (int64_t channel = t.first; channel < t.last; ++channel) {
      const SumRows even = sums_of(t, 0, channel), odd = sums_of(t, phases > 1, channel);
      finish_pieces(t.epilogue, channel, pieces, count, 1, [&](int i) {
        const uint64_t start = starts[i];
        if constexpr (kPhases == 1) return even.get(start);
        if constexpr (kPhases == 2) {
          const Complex a = even.get(start / 2), b = odd.get(start / 2);
          return Complex{shuffle<zip_low>(a.re, b.re), shuffle<zip_low>(a.im, b.im)};
        }
        Complex z{};
        for (int64_t j = 0, at = start / phases, phase = start % phases; j < pieces[i].count; ++j) {
          const Real* from = sums_of(t, phase, channel).data + at;
          z.re[j] = *from, z.im[j] = from[t.sums_pitch];
          if (++phase == phases) phase = 0, ++at;
        }
        return z;
      });
    }
    count = 0;
  };
  for (const Segment* s = t.targets.begin; s < t.targets.end; ++s) {
    for (int64_t i = 0; i < s->count; i += kLanes) {
      starts[count] = s->at * phases + i;
      pieces[count] = {s->sample, s->pixel + i, int(at_most(kLanes, s->count - i))};
      if (++count == kStage) flush();
    }
  }
  if (count) flush();
}

// Squares of channels x lanes are transposed, and end in the epilogue as rows of pixels.
inline void unpack_channels_last(const ImageTask<Real>& t) {
  constexpr int kVectors = 4;
  const int64_t phases = t.phase_count;
  const Segment* const end = t.targets.end;
  for (int64_t phase = 0; phase < phases; ++phase) {
    // Rows are the pixels of this phase, from wherever each run starts.
    const Epilogue rows = with_views(
        t.epilogue, [&](View view) { return view.col_stride *= phases, transposed(view); });
    const Segment* first = t.targets.begin;
    const auto lanes_in = [&](const Segment* s) { return ceil_div(s->count - phase, phases); };
    for (int64_t at = 0; at < t.lanes; at += kLanes) {
      while (first < end && first->at + lanes_in(first) <= at) ++first;
      for (int64_t channel = t.first; channel < t.last; channel += kVectors * kLanes) {
        const int channels = at_most(kVectors * kLanes, t.last - channel);
        Complex pixels[kLanes][kVectors];
        for (int v = 0; v * kLanes < channels; ++v) {
          const Real* from = sums_of(t, phase, channel + v * kLanes).data + at;
          for (int part = 0; part < 2; ++part) {
            Vec square[kLanes];
#pragma GCC unroll 16
            for (int i = 0; i < kLanes; ++i) {
              square[i] =
                  v * kLanes + i < channels ? load(from + (2 * i + part) * t.sums_pitch) : Vec{};
            }
            transpose(square);
#pragma GCC unroll 16
            for (int i = 0; i < kLanes; ++i) (part ? pixels[i][v].im : pixels[i][v].re) = square[i];
          }
        }
        for (const Segment* s = first; s < end && s->at < at + kLanes; ++s) {
          const int64_t low = at_least(at, s->at), high = at_most(at + kLanes, s->at + lanes_in(s));
          if (low >= high) continue;
          Epilogue e = rows;
          const int64_t pixel = s->pixel + (low - s->at) * phases + phase;
          e.y.data = offset(t.epilogue.y, 0, 0, pixel).data;
          e.z.data = offset(t.epilogue.z, 0, 0, pixel).data;
          finish(e, {s->sample, 0, channel, high - low, channels}, pixels[low - at], kVectors);
        }
      }
    }
  }
}

inline void unpack(const ImageTask<Real>& t) {
  if (!has_dense_rows(t.epilogue.y)) return unpack_channels_last(t);
  t.phase_count == 1   ? unpack_channels_first<1>(t)
  : t.phase_count == 2 ? unpack_channels_first<2>(t)
                       : unpack_channels_first<0>(t);
}

// The lanes run over pixels if those are adjacent and not few, and otherwise over channels.
inline void finish_block(const Epilogue& image, const Block& b, const View& of_channels) {
  const bool by_pixels =
      has_dense_rows(image.y) ? b.cols >= at_most(b.rows, kLanes / 2) : b.rows == 1;
  const Epilogue e = by_pixels ? image : with_views(image, transposed<Real>);
  const View sums = by_pixels ? of_channels : transposed(of_channels);
  const Block block = by_pixels ? b : Block{b.group, b.col, b.row, b.cols, b.rows};
  // A channel has its own bias, so rows of pixels go one at a time.
  const int64_t step = by_pixels ? 1 : kStage / 2;
  for (int64_t first = 0; first < block.rows; first += step) {
    const Block tile{b.group, block.row + first, block.col, at_most(step, block.rows - first),
                     block.cols};
    finish_from(e, tile,
                [&](int row, int col) { return read(sums, first + row, col, block.cols - col); });
  }
}

}  // namespace cplx::CPLX_UNIT
