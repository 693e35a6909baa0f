"""Dropout for complex tensors."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._runtime.layouts import over_jagged
from cplx_kernels._runtime.tracing import traced_whole
from cplx_kernels.nn._base import training_of


def _check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"p must be a probability between 0 and 1, got {p}")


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
        _check_probability(p)
        self.p = p
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, training_of(self, input), self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}" + ", inplace=True" * self.inplace


@traced_whole
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero whole elements at random, and scale the rest by 1 / (1 - p). One mask serves both parts.

    Args:
        input: of any shape. The result has the same.
        p: the probability that an element is zeroed.
        training: False returns the input as it is.
        inplace: write the result into the input.

    Examples:
        >>> ck.nn.functional.dropout(torch.tensor([1 + 2j]), p=1.0)
        tensor([0.+0.j])
    """
    _check_probability(p)
    if not training or p == 0:
        return input
    if not input.is_complex():
        return F.dropout(input, p, inplace=inplace)
    if input.is_nested:
        return over_jagged(dropout, (input, p, training, inplace), "Dropout", 0)
    mask = F.dropout(torch.ones_like(input.real, memory_format=torch.contiguous_format), p)
    return input.mul_(mask) if inplace else input * mask
