// The counterpart of simd.h in double precision, with one lane.
#pragma once

#include <cmath>

#include "kernels.h"

namespace cplx {
namespace {

using Vec = double;
using Ints = bool;

CPLX_INLINE Vec splat(double x) { return x; }
CPLX_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
CPLX_INLINE Vec abs(Vec x) { return std::fabs(x); }
CPLX_INLINE Vec with_sign_of(Vec x, Vec sign) { return x * std::copysign(1.0, sign); }

}  // namespace
}  // namespace cplx
