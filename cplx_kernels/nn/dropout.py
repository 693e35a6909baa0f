"""Dropout for complex tensors."""

import torch
from torch import Tensor


class Dropout(torch.nn.Module):
    """Zeroes whole elements with probability `p` in training, and scales the rest by 1 / (1 - p).

    One mask serves both parts, so the phase of what is kept does not change. On a real tensor this
    is `torch.nn.Dropout`.
    """

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"p must be a probability between 0 and 1, got {p}")
        self.p = p

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return input
        if not input.is_complex():
            return torch.nn.functional.dropout(input, self.p)
        ones = torch.ones_like(input.real, memory_format=torch.contiguous_format)
        return input * torch.nn.functional.dropout(ones, self.p)

    def extra_repr(self) -> str:
        return f"p={self.p}"
