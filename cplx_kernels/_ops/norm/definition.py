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


def wide_dtype(device: torch.device) -> torch.dtype:
    """Moments are kept in double precision: float32 loses a thin direction of the covariance."""
    return torch.float32 if device.type == "mps" else torch.float64


def working_dtype(x: Tensor) -> torch.dtype:
    """The precision of the steps on elements. Only a CPU is sure to be fast in double."""
    return torch.float64 if x.is_cpu else x.real.dtype


def _by_set(x: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """The two parts as (N, groups, channels of a group, pixels)."""
    n, channels = x.shape[:2]
    across = groups or channels
    x = x.reshape(n, across, channels // max(across, 1), math.prod(x.shape[2:]))
    return x.real.to(working_dtype(x)), x.imag.to(working_dtype(x))


def _mean(values: Tensor, groups: int) -> Tensor:
    axes = (2, 3) if groups else (0, 2, 3)
    total = values.sum(axes, keepdim=True, dtype=wide_dtype(values.device))
    return total / max(math.prod([values.shape[a] for a in axes]), 1)


def _entries(of_sets: Tensor, like: Tensor, groups: int) -> tuple[Tensor, ...]:
    """The six entries of (sets, 3, 2), each shaped to broadcast against a result of `_by_set`."""
    return of_sets.reshape(like.shape[0] if groups else 1, like.shape[1], 1, 1, 6).unbind(-1)


def _minus(values: Tensor, mean: Tensor) -> Tensor:
    """A mean that is rounded first would lose the spread of values that lie far from 0."""
    rounded = mean.to(values.dtype)
    values = values - rounded
    return values if mean.dtype == values.dtype else values - (mean - rounded).to(values.dtype)


def _mix(a: Tensor, first: Tensor, b: Tensor, second: Tensor) -> Tensor:
    return a.to(first.dtype) * first + b.to(first.dtype) * second


def _standardize(
    x: Tensor, moments: Tensor | None, groups: int, kind: str, eps: float
) -> tuple[Tensor, Tensor, Tensor, tuple[Tensor, Tensor, Tensor]]:
    """The two parts of W (x - mean) by set, the moments, and W = (V + eps I)^(-1/2).

    Nearly collinear parts have a determinant that is the small difference of two large products.
    So the work is done on re and t = im - slope re, which is the thin direction itself.
    """
    re, im = _by_set(x, groups)
    if moments is not None:
        mean_re, mean_im, rr, ri, _, ii = _entries(moments, re, groups)
        re, im = _minus(re, mean_re), _minus(im, mean_im)
    elif kind == "rms":
        rr = ii = _mean(re * re + im * im, groups)
        mean_re = mean_im = ri = torch.zeros_like(rr)
    else:
        mean_re, mean_im = _mean(re, groups), _mean(im, groups)
        re, im = _minus(re, mean_re), _minus(im, mean_im)
        rr, ii = _mean(re * re, groups), _mean(im * im, groups)
        ri = _mean(re * im, groups) if kind == "whiten" else torch.zeros_like(rr)
    slope = (ri / rr).detach().to(re.dtype).nan_to_num(0, 0, 0)
    t = im - slope * re if kind == "whiten" else im
    # A determinant below the floor, as a share of rr ii, is rounding noise.
    if moments is None and kind == "whiten":
        rt, tt, floor = _mean(re * t, groups), _mean(t * t, groups), 2.0**-64
        ri = slope * rr + rt
        ii = slope * (ri + rt) + tt
    else:
        rt, floor = ri - slope * rr, 2.0**-50
        tt = ii - slope * (ri + rt)
    if moments is None:
        moments = torch.stack([mean_re, mean_im, rr, ri, ri, ii], -1).reshape(-1, 3, 2)
    determinant = rr * tt - rt * rt
    singular = torch.maximum(determinant, floor * rr * ii)
    # eps joins the determinant after the subtraction, which would otherwise swallow it.
    root = (singular + eps * (rr + ii + eps)).sqrt()
    scale = (root * (rr + ii + 2 * (eps + root)).sqrt()).reciprocal()
    # Rounded statistics can have a negative determinant. V's diagonal is raised along with it, or
    # else the wide direction would get the wrong gain.
    e = eps + root + ((singular - determinant) / (rr + ii)).detach().nan_to_num(0)
    p, q, r = (ii + e) * scale, -ri * scale, (rr + e) * scale
    # W (1, slope), with the terms that cancel taken out.
    along = (slope * rt + tt + e) * scale, (slope * e - rt) * scale
    return _mix(along[0], re, q, t), _mix(along[1], re, r, t), moments, (p, q, r)


def moments_of(x: Tensor, groups: int, kind: str) -> Tensor:
    """The (sets, 3, 2) moments of x, with divisor n."""
    return _standardize(x, None, groups, kind, 1.0)[2]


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
    Without them the moments are x's own, and are found again.
    """
    re, im, _, (p, q, r) = _standardize(x, None if averages is None else moments, groups, kind, eps)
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
        m_rr = m_ii = m_rr + m_ii
    else:
        g_re, g_im = g_re - drift_re.to(re.dtype), g_im - drift_im.to(re.dtype)
    cross = torch.zeros_like(m_rr)
    if kind == "whiten":
        a = (m_ri - m_ir) / (2 * (p + r))
        m_rr, cross, m_ii = m_rr - 2 * q * a, (m_ri + m_ir) / 2 + (p - r) * a, m_ii + 2 * q * a
    g_re, g_im = g_re - _mix(m_rr, re, cross, im), g_im - _mix(cross, re, m_ii, im)
    dx = _laid_out(_channels_last(_mix(p, g_re, q, g_im), _mix(q, g_re, r, g_im), x), x)
    return dx, dweight, dz.sum(others), None if shares is None else shares.sum(others)
