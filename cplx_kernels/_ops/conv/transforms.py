"""Convolution on the kernels, under torch.func and forward-mode AD.

One op computes any of a convolution's three tensors from the other two, so it is its own gradient.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._ops.activation.transforms import activate
from cplx_kernels._ops.conv import definition
from cplx_kernels._runtime.transformable import Bilinear, Tensors, batch_first

#: The roles of the two operands that give each result, as in csrc/ops/conv.cpp.
_OPERANDS = {
    "wide": ("narrow", "weight"),
    "weight": ("wide", "narrow"),
    "narrow": ("wide", "weight"),
}
#: The precision that the op looks up when it runs; see csrc/ops/checks.h.
_AS_CUDNN = "torch.backends.cudnn.conv.fp32_precision"


@dataclass
class _Sums(Bilinear):
    result: str
    size: Sequence[int]
    window: Sequence[int]
    groups: int
    precision: str
    channels_last: bool
    conjugated: tuple[bool, bool] = (False, False)

    def forward(self, *inputs: Tensor) -> Tensor:
        problem = self.result, self.size, self.window, self.groups, self.precision
        rest = *problem, *self.conjugated, self.channels_last, False
        op = torch.ops.cplx_kernels._convolution.default
        return op(*inputs, None, None, "identity", (), *rest)[0]

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        role, own = _OPERANDS[self.result][index], self.conjugated[index]
        pairs = [(grad, own), (saved[1 - index], self.conjugated[0] == self.conjugated[1])]
        operands, flags = zip(
            *pairs[:: 1 if _OPERANDS[role][0] == self.result else -1], strict=True
        )
        found = replace(self, result=role, size=saved[index].shape[2:], conjugated=flags)(*operands)
        return found if saved[index].is_complex() else found.real

    def batched(self, inputs: Tensors, dims: Tensors, size: int) -> tuple[Tensor, int]:
        a, b = batch_first(inputs, dims, size)
        if self.result != "weight" and dims[1] is None:
            return self(a.flatten(0, 1), inputs[1]).unflatten(0, a.shape[:2]), 0
        # Each member of the batch has a weight of its own, so it becomes more groups.
        of_weight = self.result == "weight"
        a = a.movedim(0, 1).flatten(1, 2)
        b = b.movedim(0, 1).flatten(1, 2) if of_weight else b.flatten(0, 1)
        found, dim = replace(self, groups=self.groups * size)(a, b), 0 if of_weight else 1
        return found.unflatten(dim, (size, found.shape[dim] // size)), dim


def _sums(result: str, a: Tensor, b: Tensor, *rest: Any, channels_last: bool) -> Tensor:
    size, window, groups, precision = rest
    precision = precision or (_AS_CUDNN if a.is_cuda else "highest")
    return _Sums(result, size, window, groups, precision, channels_last)(a, b)


convolution = functools.partial(definition.convolution, sums=_sums, activate=activate)
