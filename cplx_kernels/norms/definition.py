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

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from cplx_kernels.activations import Unpacked, apply_plainly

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


def _moments(re: Tensor, im: Tensor, groups: int, kind: str) -> Tensor:
    axes = (2, 3) if groups else (0, 2, 3)
    count = max(math.prod([re.shape[axis] for axis in axes]), 1)

    def mean(values: Tensor) -> Tensor:
        return values.sum(axes, keepdim=True) / count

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


def normalize(
    x: Tensor,
    moments: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    groups: int,
    kind: str,
    eps: float,
    activation: Unpacked,
) -> tuple[Tensor, Tensor]:
    """activation(weight (V + eps I)^(-1/2) (x - mean) + bias), and the moments that it used.

    `moments` stand in for x's own if they are given. weight is (C, 2, 2) and bias (C,).
    """
    re, im = _by_set(x, groups)
    moments = _moments(re, im, groups, kind) if moments is None else moments
    shaped = moments.reshape(re.shape[0] if groups else 1, re.shape[1], 1, 1, 6)
    mean_re, mean_im, rr, ri, _, ii = shaped.unbind(-1)
    w_rr, w_ri, w_ii = inverse_root(rr, ri, ii, eps)
    re, im = re - mean_re, im - mean_im
    re, im = w_rr * re + w_ri * im, w_ri * re + w_ii * im
    re, im = (part.reshape(x.shape).movedim(1, -1).to(x.real.dtype) for part in (re, im))
    if weight is not None:
        a, b, c, d = weight.flatten(1).unbind(1)
        re, im = a * re + b * im, c * re + d * im
    z = torch.complex(re, im) if bias is None else torch.complex(re, im) + bias
    y = apply_plainly(z, activation)
    if suggest_memory_format(x) == torch.contiguous_format:
        return y.movedim(-1, 1).contiguous(), moments
    return y.contiguous().movedim(-1, 1), moments
