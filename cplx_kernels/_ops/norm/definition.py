"""Normalisation in plain torch: the oracle of the tests, and the path where there is no kernel.

The input is (N, C, ...), and is cut into *sets* of values that are normalised together. With
`groups=0` a set is one channel of the whole batch. Otherwise it is one of `groups` runs of
neighbouring channels in one sample. A set is described by its *moments*, a real (3, 2) matrix: the
mean's two parts, then the 2x2 covariance. The `kind` says what the covariance holds:

    "whiten"  the full covariance of the real and imaginary parts
    "split"   its diagonal alone
    "rms"     mean |z|^2 times the identity, with a mean of zero
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from cplx_kernels._ops.activation import definition as pointwise
from cplx_kernels._ops.activation.table import ACTIVATIONS

#: A determinant below this share of the diagonal's product is rounding noise.
DETERMINANT_FLOOR = 2.0**-50


def wide_dtype(device: torch.device) -> torch.dtype:
    """Moments are kept in double precision: float32 loses a thin direction of the covariance."""
    return torch.float32 if device.type == "mps" else torch.float64


def _by_set(x: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """The two parts as (N, groups, channels of a group, pixels)."""
    n, channels = x.shape[:2]
    across = groups or channels
    x = x.reshape(n, across, channels // max(across, 1), math.prod(x.shape[2:]))
    return x.real.to(wide_dtype(x.device)), x.imag.to(wide_dtype(x.device))


def _mean(values: Tensor, groups: int) -> Tensor:
    axes = (2, 3) if groups else (0, 2, 3)
    return values.sum(axes, keepdim=True) / max(math.prod([values.shape[a] for a in axes]), 1)


def _moments(re: Tensor, im: Tensor, groups: int, kind: str) -> Tensor:
    def mean(values: Tensor) -> Tensor:
        return _mean(values, groups)

    if kind == "rms":
        power = mean(re * re + im * im)
        zero = torch.zeros_like(power)
        entries = [zero, zero, power, zero, zero, power]
    else:
        centre = mean(re), mean(im)
        re, im = re - centre[0], im - centre[1]
        cross = mean(re * im) if kind == "whiten" else torch.zeros_like(centre[0])
        entries = [*centre, mean(re * re), cross, cross, mean(im * im)]
    return torch.stack(entries, -1).flatten(0, 3).unflatten(1, (3, 2))


def moments_of(x: Tensor, groups: int, kind: str) -> Tensor:
    """The (sets, 3, 2) moments of x, with divisor n."""
    return _moments(*_by_set(x, groups), groups, kind)


def inverse_root(rr: Tensor, ri: Tensor, ii: Tensor, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """The symmetric (V + eps I)^(-1/2) of a covariance V, as its three distinct entries."""
    # eps joins the determinant after the subtraction, which would otherwise swallow it.
    singular = torch.maximum(rr * ii - ri * ri, DETERMINANT_FLOOR * rr * ii)
    root = (singular + eps * (rr + ii + eps)).sqrt()
    scale = (root * (rr + ii + 2 * (eps + root)).sqrt()).reciprocal()
    return (ii + eps + root) * scale, -ri * scale, (rr + eps + root) * scale


def _entries(of_sets: Tensor, like: Tensor, groups: int) -> tuple[Tensor, ...]:
    """The six entries of (sets, 3, 2), each shaped to broadcast against a result of `_by_set`."""
    return of_sets.reshape(like.shape[0] if groups else 1, like.shape[1], 1, 1, 6).unbind(-1)


def _standardize(
    x: Tensor, moments: Tensor | None, groups: int, kind: str, eps: float
) -> tuple[Tensor, Tensor, Tensor, tuple[Tensor, Tensor, Tensor]]:
    """The two parts of W (x - mean) by set, the moments, and W = (V + eps I)^(-1/2)."""
    re, im = _by_set(x, groups)
    moments = _moments(re, im, groups, kind) if moments is None else moments
    mean_re, mean_im, rr, ri, _, ii = _entries(moments, re, groups)
    p, q, r = inverse_root(rr, ri, ii, eps)
    re, im = re - mean_re, im - mean_im
    return p * re + q * im, q * re + r * im, moments, (p, q, r)


def _channels_last(re: Tensor, im: Tensor, x: Tensor) -> Tensor:
    """Two parts by set, as a tensor of x's type with the channels on its last axis."""
    return torch.complex(re.to(x.real.dtype), im.to(x.real.dtype)).reshape(x.shape).movedim(1, -1)


def _laid_out(y: Tensor, x: Tensor) -> Tensor:
    """Undo `_channels_last`, into x's memory format."""
    if suggest_memory_format(x) == torch.contiguous_format:
        return y.movedim(-1, 1).contiguous()
    return y.contiguous().movedim(-1, 1)


def _affine(z: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is not None:
        a, b, c, d = weight.flatten(1).unbind(1)
        z = torch.complex(a * z.real + b * z.imag, c * z.real + d * z.imag)
    return z if bias is None else z + bias


def normalize(
    x: Tensor,
    moments: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    activation: str,
    constants: Sequence[float],
    parameter: Tensor | None,
    groups: int,
    kind: str,
    eps: float,
) -> tuple[Tensor, Tensor]:
    """activation(weight (V + eps I)^(-1/2) (x - mean) + bias), and the moments that it used.

    `moments` stand in for x's own if they are given. weight is (C, 2, 2) and bias (C,).
    """
    re, im, moments, _ = _standardize(x, moments, groups, kind, eps)
    z = _affine(_channels_last(re, im, x), weight, bias).movedim(-1, 1)
    y = pointwise.activate_along(z, None, activation, constants, parameter, 1)
    return _laid_out(y.movedim(1, -1), x), moments.detach()


def pull_back(
    x: Tensor,
    moments: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    activation: str,
    constants: Sequence[float],
    parameter: Tensor | None,
    groups: int,
    kind: str,
    eps: float,
    grad: Tensor,
    averages: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The gradients of x, weight, bias and parameter, as the kernels find them, but differentiable.

    With s = W (x - mean), g its gradient, and M a set's mean of g s^T, the gradient of x is

        W (g - mean g - K s),   K = (M + M^T) / 2 + a (W J - J W) / trace W

    where J = (0, 1; -1, 0) and a J is the antisymmetric part of M. `averages`, (sets, 3, 2), stand
    in for mean g and M if they are given. They are zero for moments that do not depend on x.
    """
    re, im, _, (p, q, r) = _standardize(x, moments, groups, kind, eps)
    standard, dz, shares = _channels_last(re, im, x), grad.movedim(1, -1), None
    row = ACTIVATIONS[activation]
    if row.pullback is not None:
        saved, arguments = _affine(standard, weight, bias), (activation, constants, parameter)
        saved = pointwise.activate(saved, *arguments) if row.saves_output else saved
        dz, shares = pointwise.pull_back(dz, saved, *arguments)
    dz, others = dz.to(x.dtype), tuple(range(x.dim() - 1))
    outer = [a * b for a in (dz.real, dz.imag) for b in (standard.real, standard.imag)]
    dweight = torch.stack([each.sum(others) for each in outer], 1).unflatten(1, (2, 2))

    g = _affine(dz, None if weight is None else weight.mT, None)
    g_re, g_im = _by_set(g.movedim(-1, 1), groups)
    if averages is None:
        terms = g_re, g_im, g_re * re, g_re * im, g_im * re, g_im * im
        drift_re, drift_im, m_rr, m_ri, m_ir, m_ii = (_mean(term, groups) for term in terms)
    else:
        drift_re, drift_im, m_rr, m_ri, m_ir, m_ii = _entries(averages, re, groups)
    if kind == "rms":
        g_re, g_im = g_re - (m_rr + m_ii) * re, g_im - (m_rr + m_ii) * im
    elif kind == "split":
        g_re, g_im = g_re - drift_re - m_rr * re, g_im - drift_im - m_ii * im
    else:
        a = (m_ri - m_ir) / (2 * (p + r))
        cross = (m_ri + m_ir) / 2 + (p - r) * a
        g_re = g_re - drift_re - (m_rr - 2 * q * a) * re - cross * im
        g_im = g_im - drift_im - cross * re - (m_ii + 2 * q * a) * im
    dx = _laid_out(_channels_last(p * g_re + q * g_im, q * g_re + r * g_im, x), x)
    return dx, dweight, dz.sum(others), None if shares is None else shares.sum(others)
