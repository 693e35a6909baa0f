"""Sends a normalisation to the kernels, or to its definition."""

from torch import Tensor

from cplx_kernels.activations import Unpacked
from cplx_kernels.norms import definition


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
    """As `definition.normalize`. Moments, given or returned, carry no gradient."""
    y, moments = definition.normalize(x, moments, weight, bias, groups, kind, eps, activation)
    return y, moments.detach()
