"""The activations that need a sine and a cosine: holomorphic tanh, and Gabor's wavelet."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.activations.elementary import decay, sine_cosine


@triton.jit
def tanh(re: tl.tensor, im: tl.tensor) -> tl.tuple:
    """(sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), with both sides times 4 exp(-2|x|).

    Nothing overflows, and nothing cancels at 0 or beside a pole.
    """
    e, rest = decay(2 * tl.abs(re))
    sine, cosine = sine_cosine(im)
    weight = 4 * e * cosine
    inverse = 1 / (rest * rest + weight * cosine)
    return tl.where(re < 0, -rest, rest) * (1 + e) * inverse, weight * inverse * sine


@triton.jit
def tanh_backward(re: tl.tensor, im: tl.tensor, g_re: tl.tensor, g_im: tl.tensor) -> tl.tuple:
    """g conj(1 - y^2), from the output y."""
    d_re, d_im = (1 - re) * (1 + re) + im * im, 2 * re * im
    return g_re * d_re - g_im * d_im, g_re * d_im + g_im * d_re


@triton.jit
def gabor(re: tl.tensor, im: tl.tensor, omega: tl.tensor, scale: tl.tensor) -> tl.tuple:
    """exp(i omega z - scale^2 |z|^2), grouped so that a huge z gives 0 and never inf - inf."""
    size = tl.exp(-im * (im * scale * scale + omega) - (re * scale) * (re * scale))
    sine, cosine = sine_cosine(tl.where(size == 0, 0.0, re * omega))
    return size * cosine, size * sine


@triton.jit
def gabor_backward(
    re: tl.tensor,
    im: tl.tensor,
    g_re: tl.tensor,
    g_im: tl.tensor,
    omega: tl.tensor,
    scale: tl.tensor,
) -> tl.tuple:
    y_re, y_im = gabor(re, im, omega, scale)
    along, around = y_re * g_re + y_im * g_im, y_re * g_im - y_im * g_re
    inward = -2 * along * scale * scale
    return inward * re + around * omega, inward * im - along * omega
