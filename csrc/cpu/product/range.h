// Packed values near either end of the range of a Real.
//
// Huge ones could overflow the sums of parts that three products form. Tiny ones make subnormal
// operands or products, on which many processors are a hundred times slower. So a tile that holds
// tiny values is scaled up by a power of two, which is exact, and its sums are scaled back.
//
// Both are decided for each tile of rows and each panel of columns, whose bounds do not depend on
// the number of threads.
#pragma once

#include "../simd/elementary.h"

namespace cplx::CPLX_UNIT {

enum Plane { kRe, kIm, kSum };

constexpr int kHugeExponent = kDouble ? 504 : 56;
constexpr Real kHuge = by_width(0x1p56, 0x1p504), kTiny = by_width(0x1p-64, 0x1p-512);

// Whether this thread has been told to treat subnormal results as 0, which is not slow.
__attribute__((noinline)) inline bool flushes_subnormals() {
  const volatile Real least_normal = by_width(0x1p-126, 0x1p-1022);
  return least_normal / 2 == 0;
}

// Watches values go by. As integers, magnitudes keep their order, and 0 - 1 is the largest of all.
class Extremes {
 public:
  CPLX_INLINE void see(Vec v) {
    const Bits size = Bits(abs(v));
    largest_ = size > largest_ ? size : largest_;
    least_ = size - 1 < least_ ? size - 1 : least_;
  }
  // Values that are not finite count as huge.
  CPLX_INLINE bool saw_huge() const { return any(largest_ >= Bits(splat(kHuge))); }
  // Only where they would be slow.
  CPLX_INLINE bool saw_tiny() const {
    return any(least_ < Bits(splat(kTiny))) && !flushes_subnormals();
  }

  int largest_exponent() const {
    Bit bits = 0;
    for (int i = 0; i < kLanes; ++i) bits = largest_[i] > bits ? largest_[i] : bits;
    return int(bits >> kMantissaBits) - kExponentBias;
  }

 private:
  using Bit = std::make_unsigned_t<Int>;
  using Bits = Bit __attribute__((vector_size(sizeof(Vec))));
  Bits largest_ = {}, least_ = ~Bits{};
};

// A tile's or a panel's planes: in each, `lines` runs of `vectors` vectors, `pitch` apart.
struct Planes {
  Real* data;
  int count, stride, lines, pitch, vectors;

  template <typename Visit>
  CPLX_INLINE void for_each_vector(int planes, Visit visit) const {
    for (int plane = 0; plane < planes; ++plane) {
      for (int line = 0; line < lines; ++line) {
        for (int v = 0; v < vectors; ++v) visit(data + plane * stride + line * pitch + v * kLanes);
      }
    }
  }
};

struct Range {
  bool huge = false;
  int exponent = 0;  // the planes hold their values times 2^exponent
  Planes planes;

  // Looks at planes in which packing may have seen something unusual, and scales them if that
  // helps.
  __attribute__((noinline)) static Range of(const Planes& planes, bool may_scale) {
    Extremes seen;
    planes.for_each_vector(at_most(kSum, planes.count), [&](Real* p) { seen.see(load(p)); });
    const int room = at_most(kExponentBias - 7, kHugeExponent - 1 - seen.largest_exponent());
    const bool scales = may_scale && seen.saw_tiny() && room > kMantissaBits;
    const Range range{seen.saw_huge(), scales ? room : 0, planes};
    if (scales) range.scale_up();
    return range;
  }

  // Multiplying a subnormal value would itself be slow. Its bits are those of the least normal
  // number's mantissa, so it is set into a normal number's, whose leading 1 is then taken off.
  __attribute__((noinline)) void scale_up() const {
    const Vec factor = power_of_two(Ints{} + exponent);
    const Vec least = power_of_two(Ints{} + (exponent + 1 - kExponentBias));
    planes.for_each_vector(planes.count, [&](Real* p) {
      const Vec v = load(p);
      const Ints subnormal = Ints(abs(v)) <= kMantissaMask;
      const Vec raised = with_sign_of(Vec(Ints(abs(v)) | Ints(least)) - least, v);
      store(p, subnormal ? raised : Vec(Ints(v) & ~subnormal) * factor);
    });
  }

  __attribute__((noinline)) void scale_down() const {
    planes.for_each_vector(planes.count, [&](Real* p) { store(p, load(p) * inverse()); });
  }

  CPLX_INLINE Vec inverse() const { return power_of_two(Ints{} - exponent); }
};

// The scales under which a tile and a panel are multiplied. Beside a huge operand a scaled one
// could overflow, so it has its own values back for as long as this object lives.
class Scales {
 public:
  CPLX_INLINE Scales(const Range& a, const Range& b) : a_(a), b_(b) {
    restored_ = a.huge && b.exponent ? &b : b.huge && a.exponent ? &a : nullptr;
    if (restored_) restored_->scale_down();
  }
  CPLX_INLINE ~Scales() {
    if (restored_) restored_->scale_up();
  }

  CPLX_INLINE bool in_use() const { return (a_.exponent || b_.exponent) && !restored_; }
  CPLX_INLINE Complex undo(Complex sum) const { return sum * a_.inverse() * b_.inverse(); }

 private:
  const Range &a_, &b_, *restored_;
};

}  // namespace cplx::CPLX_UNIT
