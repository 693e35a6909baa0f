"""Dropout for complex tensors."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._runtime.layouts import over_jagged
from cplx_kernels.nn._base import training_of


class Dropout(torch.nn.Module):
    """Zeroes whole elements with probability `p` in training, and scales the rest by 1 / (1 - p).

    One mask serves both parts, so the phase of what is kept does not change. On a real tensor this
    is `torch.nn.Dropout`. The input has any shape, and the output has the same.

    Args:
        p: the probability that an element is zeroed.
        inplace: write the result into the input.

    Examples:
        >>> ck.nn.Dropout(p=0.2)(torch.ones(4, 3, dtype=torch.complex64)).abs().max() <= 1.25
        tensor(True)
    """

    inplace = False

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"p must be a probability between 0 and 1, got {p}")
        self.p = p
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return _dropout(input, self.p, training_of(self, input), self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}" + ", inplace=True" * self.inplace


@torch.fx.wrap
def _dropout(input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    if not training or p == 0:
        return input
    if not input.is_complex():
        return F.dropout(input, p, inplace=inplace)
    if input.is_nested:
        return over_jagged(_dropout, (input, p, training, inplace), "Dropout", 0)
    mask = F.dropout(torch.ones_like(input.real, memory_format=torch.contiguous_format), p)
    return input.mul_(mask) if inplace else input * mask
