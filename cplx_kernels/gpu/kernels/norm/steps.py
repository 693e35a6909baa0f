"""The steps of a norm on tiles, which both layouts of its kernels share.

A set's values are tuples: `moments` are the mean's two parts and rr, ri, ii; `whitening` is the
mean and W's three entries; `averages` are the means of g and of g standard^T; `slopes` are the mean
of g and K's three entries. A channel's eight sums are the gradients of bias, weight and parameter.
"""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.epilogue import coefficients
from cplx_kernels.gpu.kernels.memory import load_parts
from cplx_kernels.gpu.kernels.norm.tuples import load_each, store_each


@triton.jit
def load_pivot(first: tl.tensor, apart: tl.tensor, mask: tl.tensor, KIND: tl.constexpr) -> tl.tuple:
    """Sums are taken about one of a set's elements, so that a large mean cancels nothing.

    It is the smaller of two, since either may be a peak, as the first one is in k-space.
    """
    a, b = (
        load_parts(first, mask & (KIND != "rms")),
        load_parts(first + apart, mask & (KIND != "rms")),
    )
    smaller = tl.abs(a[0]) + tl.abs(a[1]) <= tl.abs(b[0]) + tl.abs(b[1])
    return tl.where(smaller, a[0], b[0]).to(tl.float64), tl.where(smaller, a[1], b[1]).to(
        tl.float64
    )


@triton.jit
def moment_terms(x: tl.tuple, pivot: tl.tuple, mask: tl.tensor) -> tl.tuple:
    re = tl.where(mask, x[0].to(tl.float64) - pivot[0], 0)
    im = tl.where(mask, x[1].to(tl.float64) - pivot[1], 0)
    return re, im, re * re, re * im, im * im


@triton.jit
def moments_from(sums: tl.tuple, pivot: tl.tuple, count: tl.tensor, KIND: tl.constexpr) -> tl.tuple:
    share, zero = 1 / count.to(tl.float64), tl.zeros_like(sums[0])
    if KIND == "rms":
        re, im, ri = zero, zero, zero
        rr = (sums[2] + sums[4]) * share
        ii = rr
    else:
        re, im = sums[0] * share, sums[1] * share
        rr, ii = sums[2] * share - re * re, sums[4] * share - im * im
        ri = sums[3] * share - re * im if KIND == "whiten" else zero
    return pivot[0] + re, pivot[1] + im, tl.where(rr < 0, 0, rr), ri, tl.where(ii < 0, 0, ii)


@triton.jit
def load_moments(first: tl.tensor, mask: tl.tensor) -> tl.tuple:
    m = load_each(first, 1, mask, 6)
    return m[0], m[1], m[2], m[3], m[5]


@triton.jit
def store_moments(first: tl.tensor, m: tl.tuple, mask: tl.tensor) -> None:
    store_each(first, 1, (m[0], m[1], m[2], m[3], m[3], m[4]), mask)


@triton.jit
def whitening_of(moments: tl.tuple, eps: tl.tensor) -> tl.tuple:
    re, im, rr, ri, ii = moments
    determinant = rr * ii - ri * ri
    singular = tl.maximum(determinant, 2.0**-50 * rr * ii)
    root = tl.sqrt(singular + (rr + ii + eps) * eps)
    scale = 1 / (root * tl.sqrt(rr + ii + 2 * (root + eps)))
    e = root + eps + (singular - determinant) / tl.where(singular > determinant, rr + ii, 1)
    return re, im, (ii + e) * scale, -ri * scale, (rr + e) * scale


@triton.jit
def slopes_of(averages: tl.tuple, whitening: tl.tuple, KIND: tl.constexpr) -> tl.tuple:
    re, im, rr, ri, ir, ii = averages
    cross = tl.zeros_like(re)
    if KIND == "rms":
        re, im = cross, cross
        rr += ii
        ii = rr
    elif KIND == "whiten":
        p, q, r = whitening[2], whitening[3], whitening[4]
        a = (ri - ir) / (2 * (p + r))
        rr -= 2 * q * a
        ii += 2 * q * a
        cross = (ri + ir) / 2 + (p - r) * a
    return re, im, rr, cross, ii


@triton.jit
def standardize(x: tl.tuple, whitening: tl.tuple, mask: tl.tensor) -> tl.tuple:
    mean_re, mean_im, p, q, r = whitening
    re, im = x[0].to(tl.float64) - mean_re, x[1].to(tl.float64) - mean_im
    re, im = (p * re + q * im).to(tl.float32), (q * re + r * im).to(tl.float32)
    return tl.where(mask, re, 0), tl.where(mask, im, 0)


# fmt: off
@triton.jit
def load_channels(
    index: tl.tensor, mask: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    parameter: tl.tensor, parameter_step: tl.tensor, c0: tl.tensor, c1: tl.tensor,
) -> tl.tuple:
    # fmt: on
    """The weight's four entries, the bias's two, and the activation's coefficients."""
    zero = tl.zeros(index.shape, tl.float32)
    matrix, shift = (zero + 1, zero, zero, zero + 1), (zero, zero)
    if weight is not None:
        matrix = load_each(weight + 4 * index, 1, mask, 4)
    if bias is not None:
        shift = load_parts(bias + index, mask)
    return matrix, shift, coefficients(parameter, index * parameter_step, mask, c0, c1)


@triton.jit
def affine(standard: tl.tuple, channel: tl.tuple) -> tl.tuple:
    """With explicit fusing, so that backward finds the very z that forward had."""
    re, im = standard
    w, b = channel[0], channel[1]
    return tl.fma(w[0], re, tl.fma(w[1], im, b[0])), tl.fma(w[2], re, tl.fma(w[3], im, b[1]))


@triton.jit
def unchanged(saved: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    """The derivative of an activation that passes its gradient on as it is."""
    return g


@triton.jit
def outer_terms(g: tl.tuple, standard: tl.tuple) -> tl.tuple:
    re, im = standard
    return g[0], g[1], g[0] * re, g[0] * im, g[1] * re, g[1] * im


@triton.jit
def transposed_times(w: tl.tuple, re: tl.tensor, im: tl.tensor) -> tl.tuple:
    return w[0] * re + w[2] * im, w[1] * re + w[3] * im


# fmt: off
@triton.jit
def through_channels(
    grad: tl.tuple, standard: tl.tuple, channel: tl.tuple, mask: tl.tensor, LEARNS: tl.constexpr,
    SAVED: tl.constexpr, DERIVATIVE: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    """g, and each element's terms of its channel's sums: eight if the activation learns, else six.

    SAVED makes what the derivative reads from z.
    """
    d = DERIVATIVE(SAVED(affine(standard, channel), channel[2]), grad, channel[2])
    dz = tl.where(mask, d[0], 0), tl.where(mask, d[1], 0)
    terms = outer_terms(dz, standard)
    if LEARNS:
        terms += (tl.where(mask, d[2], 0), tl.where(mask, d[len(d) - 1], 0))
    return transposed_times(channel[0], dz[0], dz[1]), terms


@triton.jit
def input_gradient(g: tl.tuple, standard: tl.tuple, w: tl.tuple, slopes: tl.tuple) -> tl.tuple:
    """W (g - mean g - K standard). `w` is the whitening, narrowed to float32."""
    re = g[0] - slopes[0] - slopes[2] * standard[0] - slopes[3] * standard[1]
    im = g[1] - slopes[1] - slopes[3] * standard[0] - slopes[4] * standard[1]
    return w[2] * re + w[3] * im, w[3] * re + w[4] * im
