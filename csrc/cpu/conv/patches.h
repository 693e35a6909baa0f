// Packs channels of a block of an image into planes. Memory formats, strides and padding end here.
#pragma once

#include "../product/range.h"
#include "../simd/access.h"
#include "../simd/prefetch.h"
#include "fetches.h"

namespace cplx::CPLX_UNIT {

CPLX_INLINE int64_t plane_size(const Patches<Real>& p) {
  return p.capacity * p.channel_size + kSlack;
}

CPLX_INLINE const Real* packed_channel(const Patches<Real>& p, int64_t channel) {
  return p.planes + (channel - p.first) * p.channel_size;
}

template <bool kComplex, bool kWithSum>
struct PlaneWriter {
  int64_t plane;
  Vec largest{};

  CPLX_INLINE void put(Real* p, Complex z) {
    store(p, z.re);
    if constexpr (kComplex) store(p + kIm * plane, z.im);
    if constexpr (kWithSum) store(p + kSum * plane, z.re + z.im);
    largest = no_less_than(abs(z.re), largest);
    if constexpr (kComplex) largest = no_less_than(abs(z.im), largest);
  }
};

// Segments are written in whole vectors and in order, so each mends what the last one overran.
template <bool kComplex, bool kWithSum, int kStep>
__attribute__((noinline)) Vec pack_channels_first(const Patches<Real>& p) {
  constexpr int kParts = kComplex ? 2 : 1;
  PlaneWriter<kComplex, kWithSum> writer{plane_size(p)};
  const View image = p.image;
  const int64_t step = kStep ? kStep : p.step;
  const auto [begin, end] = p.segments;
  for (int64_t channel = p.first; channel < p.last; ++channel) {
    Real* packed = p.planes + (channel - p.first) * p.channel_size;
    for (const Segment* s = begin; s < end; ++s) {
      Real* to = packed + s->at;
      View line{image.data + s->sample * image.group_stride + channel * image.row_stride +
                    s->pixel * kParts,
                0,
                0,
                kStep ? kParts : kParts * step,
                kComplex,
                image.conjugate};
      const int64_t count = s->count, span = s->span;
      int64_t i = 0;
      for (; i < count; i += kLanes, line.data += kParts * kLanes * step) {
        const int left = at_most(kLanes, count - i);
        for (int ahead = 0; ahead < kStep * kParts * kLanes; ahead += kLineReals) {
          prefetch(line.data, image.row_stride + ahead);
        }
        if constexpr (kStep == 2) {
          const Complex low = read(line, 0, 0, 2 * left - 1);
          const Complex high = read(line, 0, kLanes, 2 * left - 1 - kLanes);
          writer.put(to + i, {shuffle<evens>(low.re, high.re), shuffle<evens>(low.im, high.im)});
        } else {
          writer.put(to + i, read(line, 0, 0, left));
        }
      }
      for (; i < span; i += kLanes) writer.put(to + i, Complex{});
    }
  }
  return writer.largest;
}

// Transposing a square of reals also parts re from im: they end up in alternate rows.
template <bool kComplex, bool kWithSum>
__attribute__((noinline)) Vec pack_channels_last(const Patches<Real>& p) {
  constexpr int kParts = kComplex ? 2 : 1, kChannels = kLanes / kParts;
  PlaneWriter<kComplex, kWithSum> writer{plane_size(p)};
  const View image = offset(p.image, 0, p.first, 0);
  const Vec sign = splat(image.conjugate ? -1 : 1);
  const int64_t channels = p.last - p.first, channel_size = p.channel_size;
  const int64_t pitch = p.step * image.col_stride;
  const Segment *s = p.segments.begin, *const last = p.segments.end - 1;
  for (int64_t at = 0; at < last->at + last->span; at += kLanes) {
    const Real* pixels[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      while (s < last && at + i >= s->at + s->span) ++s;
      const int64_t index = at + i - s->at;
      pixels[i] =
          index < s->count ? offset(image, s->sample, 0, s->pixel).data + index * pitch : nullptr;
    }
    for (int64_t channel = 0; channel < channels; channel += kChannels) {
      const int count = at_most(kChannels, channels - channel);
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        square[i] = Vec{};
        if (!pixels[i]) continue;
        const Real* from = pixels[i] + channel * kParts;
        prefetch(from, kLanes * pitch);
        square[i] = count == kChannels ? load(from) : load_first(from, count * kParts);
      }
      transpose(square);
      Real* to = p.planes + channel * channel_size + at;
#pragma GCC unroll 16
      for (int i = 0; i < kChannels; ++i, to += channel_size) {
        if (i >= count) break;
        writer.put(to, {square[kParts * i], with_sign_of(square[kParts * (i + 1) - 1], sign)});
      }
    }
  }
  return writer.largest;
}

template <bool kComplex, bool kWithSum>
Vec pack_with(const Patches<Real>& p) {
  if (!has_dense_rows(p.image)) return pack_channels_last<kComplex, kWithSum>(p);
  return p.step == 1   ? pack_channels_first<kComplex, kWithSum, 1>(p)
         : p.step == 2 ? pack_channels_first<kComplex, kWithSum, 2>(p)
                       : pack_channels_first<kComplex, kWithSum, 0>(p);
}

// Sees to it that channels [first, last) are packed. If they are not, as many more follow them as
// fit, up to `end`, and the result is true.
inline bool pack_channels(Patches<Real>& p, int64_t first, int64_t last, int64_t end) {
  if (first >= p.first && last <= p.last) return false;
  p.first = first, p.last = at_most(end, first + p.capacity);
  const Vec largest = p.with_sum        ? pack_with<true, true>(p)
                      : p.image.complex ? pack_with<true, false>(p)
                                        : pack_with<false, false>(p);
  p.huge = any(largest >= kHuge);
  // Lanes that are dropped read this far. Stale values there could be subnormal, and so slow.
  for (int plane = 0; plane < 3; ++plane) {
    Real* slack = p.planes + plane * plane_size(p) + (p.last - p.first) * p.channel_size;
    for (int i = 0; i < kSlack; i += kLanes) store(slack + i, Vec{});
  }
  return true;
}

// The Columns of blocked.h, with the depth running along (channel, tap).
class PatchColumns {
 public:
  struct Walk {
    const Real* lanes;
    const int64_t* place;
    CPLX_INLINE const Real* next() { return lanes + *place++; }
  };

  struct Panel {
    Walk re;
    int64_t plane_size;
    const Range& range;
    bool three_products;
    Walk walk(Plane plane) const { return {re.lanes + plane * plane_size, re.place}; }
  };

  PatchColumns(Patches<Real>& patches, const ImageTask<Real>& t, const Phase<Real>& phase,
               int64_t group, Fetches& fetches)
      : patches_(patches),
        task_(t),
        fetches_(fetches),
        phase_(phase),
        channel_(group * t.source_channels),
        end_(ceil_div(t.last, t.channels) * t.source_channels),
        lanes_(t.lanes) {}

  int count() const { return lanes_; }

  void load(int64_t k, int depth) {
    if (depth == 0) return;
    const int64_t taps = phase_.taps, first = channel_ + k / taps;
    if (pack_channels(patches_, first, channel_ + ceil_div(k + depth, taps), end_)) {
      fetches_.later =
          Runs::after(patches_, task_.first / task_.channels * task_.source_channels, end_);
    }
    const bool last_phase = &phase_ == task_.phases + task_.phase_count - 1;
    if (last_phase && k + depth == taps * task_.source_channels) {
      fetches_.sooner = Runs::written_by(task_);
    }
    range_.huge = patches_.huge;
    int64_t start = packed_channel(patches_, first) - patches_.planes, tap = k % taps;
    for (int i = 0; i < depth; ++i) {
      places_[i] = start + phase_.places[tap];
      if (++tap == taps) tap = 0, start += patches_.channel_size;
    }
  }

  Lines upcoming() { return fetches_.next(); }

  Panel panel(int i) const {
    return {{patches_.planes + i * kTileCols, places_},
            plane_size(patches_),
            range_,
            patches_.with_sum};
  }

 private:
  static_assert(kBlockDepth >= kPatchDepth);
  Patches<Real>& patches_;
  const ImageTask<Real>& task_;
  Fetches& fetches_;
  const Phase<Real>& phase_;
  int64_t channel_, end_;  // where the depth starts, and where the task's last group ends
  int lanes_;
  Range range_{};
  int64_t places_[kBlockDepth];
};

}  // namespace cplx::CPLX_UNIT
