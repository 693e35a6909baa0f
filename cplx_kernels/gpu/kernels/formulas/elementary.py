"""Real functions that keep their relative accuracy over all of float32, without branches.

libdevice is no option: the interpreter lacks it, it flushes subnormals, and its sine and cosine
keep an array in local memory.
"""

import triton
import triton.language as tl

# The first 233 bits of 1 / (2 pi), after 23 zeros.
_TURNS_0 = tl.constexpr(0x000000517CC1B727)
_TURNS_1 = tl.constexpr(0x220A94FE13ABE8FA)
_TURNS_2 = tl.constexpr(0x9A6EE06DB14ACC9E)
_TURNS_3 = tl.constexpr(0x21C820FF28B1D5EF)


@triton.jit
def decay(t: tl.tensor) -> tl.tuple:
    """exp(-t) and 1 - exp(-t), for t >= 0."""
    e = tl.exp(-t)
    series = 1 / 120 + t * (-1 / 720 + t * (1 / 5040 - t * (1 / 40320)))
    series = 1 + t * (-1 / 2 + t * (1 / 6 + t * (-1 / 24 + t * series)))
    return e, tl.where(t < 0.5, t * series, 1 - e)


@triton.jit
def _odd_series(t: tl.tensor, s: tl.tensor) -> tl.tensor:
    """t (1 + s / 3 + s^2 / 5 + ...) for |s| < 0.18: atanh t if s is t^2, and atan t if -t^2."""
    tail = 1 / 11 + s * (1 / 13 + s * (1 / 15 + s * (1 / 17)))
    return t + t * s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * tail))))


@triton.jit
def log_near_one(u: tl.tensor) -> tl.tensor:
    """log(1 + u), for |u| < 1/2."""
    t = u / (2 + u)
    return 2 * _odd_series(t, t * t)


@triton.jit
def angle_above(re: tl.tensor, im: tl.tensor) -> tl.tensor:
    """The argument of a number of moderate size with im >= 0, in [0, pi]."""
    steep = im > tl.abs(re)
    low, high = tl.where(steep, tl.abs(re), im), tl.where(steep, im, tl.abs(re))
    turned = low > 0.41421357 * high  # past an eighth of pi, it is measured from the diagonal
    t = tl.where(turned, low - high, low) / tl.where(turned, low + high, high)
    angle = _odd_series(t, -t * t) + tl.where(turned, 0.7853981633974483, 0.0)
    angle = tl.where(steep, 1.5707963267948966 - angle, angle)
    return tl.where(re < 0, 3.141592653589793 - angle, angle)


@triton.jit
def normal_distribution(v: tl.tensor) -> tl.tuple:
    """The standard normal's distribution function and density."""
    bell = tl.exp(-0.5 * v * v)
    # A least-squares fit of tail / (t bell) for |v| up to 14.5, good to 2e-7 in float32.
    t = 1 / (1 + 0.35 * tl.abs(v))
    fit = 0.16313219 + t * (-0.2593247 + t * (0.14578167 - t * 0.029529251))
    fit = 0.11958633 + t * (0.10654718 + t * (-0.025706615 + t * fit))
    tail = bell * t * (0.13961974 + t * (0.13989343 + t * fit))
    return tl.where(v < 0, tail, 1 - tail), bell * 0.3989422804014327


@triton.jit
def _either(second: tl.tensor, FIRST: tl.constexpr, SECOND: tl.constexpr) -> tl.tensor:
    return tl.where(second, tl.full((), SECOND, tl.uint64), tl.full((), FIRST, tl.uint64))


@triton.jit
def _turns(angle: tl.tensor) -> tl.tensor:
    """The fractional part of |angle| / (2 pi) in 64-bit fixed point, for |angle| >= 1.

    The exponent selects the 96 bits of 1 / (2 pi) that matter, as in Payne and Hanek's method.
    """
    bits = angle.to(tl.uint32, bitcast=True)
    mantissa = (bits & 0x7FFFFF | 0x800000).to(tl.uint64)
    skipped = (bits >> 23) + 1  # its low seven bits are the unbiased exponent
    later, shift = (skipped & 64) != 0, (skipped & 63).to(tl.uint64)
    first = _either(later, _TURNS_0, _TURNS_1)
    second = _either(later, _TURNS_1, _TURNS_2)
    third = _either(later, _TURNS_2, _TURNS_3)
    high = first << shift | second >> 1 >> (shift ^ 63)
    low = (second << shift | third >> 1 >> (shift ^ 63)) >> 32
    return mantissa * high + (mantissa * low >> 32)


@triton.jit
def sine_cosine(angle: tl.tensor) -> tl.tuple:
    size = tl.abs(angle)
    turns = _turns(angle)
    quarter = tl.where(size < 1, 0, ((turns + (1 << 61)) >> 62).to(tl.int32))
    r = (turns << 2).to(tl.int64, bitcast=True).to(tl.float32) * (1.5707963267948966 / 2.0**64)
    r = tl.where(size < 1, size, r + size * 0.0)  # NaN for an angle that is not finite
    s = r * r
    sine = r + r * s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880))))
    cosine = 1 + s * (-1 / 2 + s * (1 / 24 + s * (-1 / 720 + s * (1 / 40320 - s * (1 / 3628800)))))
    odd = (quarter & 1) != 0
    sine, cosine = tl.where(odd, cosine, sine), tl.where(odd, -sine, cosine)
    back = quarter >= 2
    return tl.where(back != (angle < 0), -sine, sine), tl.where(back, -cosine, cosine)
