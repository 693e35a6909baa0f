"""The linear recurrence on the kernels, in every mode of autograd.

Its gradient is the same op run the other way, with each factor conjugated and moved by one step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._runtime.transformable import Tensors, Transformable, batch_first


@dataclass
class _Recurrence(Transformable):
    """Takes a, x and initial."""

    reverse: bool

    def forward(self, *inputs: Any) -> Tensor:
        return torch.ops.cplx_kernels._recurrence.default(*inputs, self.reverse)

    def saves(self, inputs: Tensors, output: Tensor) -> Tensors:
        return inputs[0], output, inputs[2]

    def _before(self, h: Tensor, initial: Tensor | None) -> Tensor:
        """The state that each step starts from."""
        start = h.new_zeros(h.shape[0], 1, h.shape[2]) if initial is None else initial
        if self.reverse:
            return torch.cat([h, start], 1)[:, 1:]
        return torch.cat([start, h], 1)[:, :-1]

    def pull_all(self, saved: Tensors, grad: Tensor, needed: Sequence[bool]) -> Tensors:
        a, h, initial = saved
        following = a.roll(1 if self.reverse else -1, 1).conj()
        dx = _Recurrence(not self.reverse)(following, grad, None)
        da = (dx * self._before(h, initial).conj()).sum_to_size(a.shape) if needed[0] else None
        first = slice(-1, None) if self.reverse else slice(1)
        return da, dx, dx[:, first] * a[:, first].conj() if needed[2] else None

    def push(self, saved: Tensors, tangent: Tensor, index: int) -> Tensor:
        a, h, initial = saved
        if index == 2:
            return self(a, torch.zeros_like(h), tangent)
        return self(a, tangent if index else tangent * self._before(h, initial), None)

    def batched(self, inputs: Tensors, dims: Tensors, size: int) -> tuple[Tensor, int]:
        a, x, initial = batch_first(inputs, dims, size)
        a = a.expand(*x.shape[:2], -1, -1)
        folded = (t if t is None else t.flatten(0, 1) for t in (a, x, initial))
        return self(*folded).unflatten(0, x.shape[:2]), 0


def linear_recurrence(a: Tensor, x: Tensor, initial: Tensor | None, reverse: bool) -> Tensor:
    return _Recurrence(reverse)(a, x, initial)


def pull_back(
    a: Tensor, h: Tensor, initial: Tensor | None, grad: Tensor, reverse: bool, for_a: bool
) -> tuple[Tensor, Tensor | None]:
    """dx and da, for the binding: off the CPU, and under `create_graph=True`."""
    da, dx, _ = _Recurrence(reverse).pull_all((a, h, initial), grad, (for_a, True, False))
    return dx, da
