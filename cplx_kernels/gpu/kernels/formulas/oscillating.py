"""The activations that need a sine and a cosine. In the comments, z = x + iy."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.formulas.elementary import (
    angle_above,
    decay,
    log_near_one,
    sine_cosine,
)


@triton.jit
def _times_conjugate(g: tl.tuple, v: tl.tuple) -> tl.tuple:
    return g[0] * v[0] + g[1] * v[1], g[1] * v[0] - g[0] * v[1]


@triton.jit
def tanh(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    """(sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), with both sides times 4 exp(-2|x|).

    Nothing overflows, and nothing cancels at 0 or beside a pole.
    """
    e, rest = decay(2 * tl.abs(z[0]))
    sine, cosine = sine_cosine(z[1])
    weight = 4 * e * cosine
    inverse = 1 / (rest * rest + weight * cosine)
    return tl.where(z[0] < 0, -rest, rest) * (1 + e) * inverse, weight * inverse * sine


@triton.jit
def tanh_backward(y: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    """g conj(1 - y^2), from the output y."""
    re, im = y
    return _times_conjugate(g, ((1 - re) * (1 + re) + im * im, -2 * re * im))


@triton.jit
def log_cosh(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    """The principal log of cosh x cos y + i sinh x sin y.

    Its squared modulus is 1 + sinh^2 x - sin^2 y, which serves near 1. Elsewhere it is
    sinh^2 x + cos^2 y, with exp(2|x|) taken out so that nothing overflows.
    """
    size = tl.abs(z[0])
    e, rest = decay(2 * size)
    sine, cosine = sine_cosine(z[1])
    square = 0.25 * rest * rest
    excess = square / e - sine * sine
    far = size + 0.5 * tl.log(square + e * cosine * cosine)
    angle = angle_above((1 + e) * cosine, rest * tl.abs(sine))
    # On the cut, the sign of a zero x picks the side, as it does in torch's log.
    below = (z[0].to(tl.int32, bitcast=True) < 0) != (sine < 0)
    re = tl.where(tl.abs(excess) < 0.5, 0.5 * log_near_one(excess), far)
    return re, tl.where(below, -angle, angle)


@triton.jit
def log_cosh_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return _times_conjugate(g, tanh(z, c))


@triton.jit
def _with_cosh_and_sinh(a: tl.tensor, b: tl.tensor, v: tl.tensor) -> tl.tuple:
    """a cosh v and b sinh v. exp|v| comes in two finite halves, so a zero factor gives 0."""
    e, rest = decay(2 * tl.abs(v))
    half = tl.exp(tl.minimum(0.5 * tl.abs(v), 88.0))
    return a * half * (0.5 + 0.5 * e) * half, b * half * (tl.where(v < 0, -0.5, 0.5) * rest) * half


@triton.jit
def sin(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    sine, cosine = sine_cosine(z[0])
    return _with_cosh_and_sinh(sine, cosine, z[1])


@triton.jit
def sin_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    sine, cosine = sine_cosine(z[0])
    return _times_conjugate(g, _with_cosh_and_sinh(cosine, -sine, z[1]))


@triton.jit
def gabor(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    """exp(i omega z - scale^2 |z|^2), grouped so that a huge z gives 0 and never inf - inf."""
    re, im = z
    omega, scale = c
    size = tl.exp(-im * (im * scale * scale + omega) - (re * scale) * (re * scale))
    sine, cosine = sine_cosine(tl.where(size == 0, 0.0, re * omega))
    return size * cosine, size * sine


@triton.jit
def gabor_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    re, im = z
    omega, scale = c
    along, around = _times_conjugate(g, gabor(z, c))
    inward = -2 * along * scale
    return (
        inward * scale * re + around * omega,
        inward * scale * im - along * omega,
        around * re - along * im,
        inward * re * re + inward * im * im,
    )
