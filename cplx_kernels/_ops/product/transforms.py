"""The products on the kernels, under torch.func and forward-mode AD."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._ops.activation.transforms import activate
from cplx_kernels._ops.product import checks
from cplx_kernels._runtime.transformable import Bilinear, Tensors, batch_first


@dataclass
class _Multiplication(Bilinear):
    precision: str | None

    def adjoint(self, operand: Tensor) -> Tensor:
        raise NotImplementedError

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        a, b = saved
        result = self(self.adjoint(a), grad) if index else self(grad, self.adjoint(b))
        return result if saved[index].is_complex() else result.real


class _Product(_Multiplication):
    """a @ b, for operands with the same batch axes."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.ops.cplx_kernels.matmul.default(*inputs, precision=self.precision)

    def adjoint(self, operand: Tensor) -> Tensor:
        return operand.mH

    def batched(self, inputs: Tensors, dims: Tensors, size: int) -> tuple[Tensor, int]:
        if dims[1] is not None:
            return super().batched(inputs, dims, size)
        a = inputs[0].movedim(dims[0], -3)  # The batch is more rows of a.
        return self(a.flatten(-3, -2), inputs[1]).unflatten(-2, a.shape[-3:-1]), a.dim() - 3


class _Modewise(_Multiplication):
    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.ops.cplx_kernels.modewise_linear.default(*inputs, self.precision)

    def adjoint(self, operand: Tensor) -> Tensor:
        return operand.transpose(0, 1).conj()

    def batched(self, inputs: Tensors, dims: Tensors, size: int) -> tuple[Tensor, int]:
        a, b = batch_first(inputs, dims, size)
        if dims[1] is None:
            return self(a.flatten(0, 1), inputs[1]).unflatten(0, a.shape[:2]), 0
        return self(a.movedim(0, 2), b.movedim(0, 2)), 2  # The batch is one more axis of modes.


def _product(a: Tensor, b: Tensor, precision: str | None) -> Tensor:
    """a @ b with broadcasting. If b is one matrix, all of a's leading axes are rows."""
    if b.dim() > 2:
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return _Product(precision)(*(t.expand(*batch, *t.shape[-2:]) for t in (a, b)))
    if a.dim() == 2:
        return _Product(precision)(a, b)
    rows = a.reshape(a.shape[:-1].numel(), a.shape[-1])
    return _Product(precision)(rows, b).reshape(*a.shape[:-1], b.shape[1])


def _finish(z: Tensor, bias: Tensor | None, activation: tuple[Any, ...]) -> Tensor:
    name, constants, parameter = activation
    return activate(z if bias is None else z + bias, None, name, constants, parameter, -1)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    checks.check_linear(x, weight, bias)
    return _finish(_product(x, weight.mT, rest[-1]), bias, rest[:-1])


def grouped_linear(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    checks.check_grouped_linear(x, weight, bias)
    rows = x.reshape(x.shape[:-2].numel(), *x.shape[-2:]).transpose(0, 1)
    z = _Product(rest[-1])(rows, weight.mT).transpose(0, 1)
    return _finish(z.reshape(*x.shape[:-1], weight.shape[1]), bias, rest[:-1])


def matmul(a: Tensor, b: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    checks.check_matmul(a, b, bias)
    z = _product(a if a.dim() > 1 else a[None], b if b.dim() > 1 else b[:, None], rest[-1])
    y = _finish(z, bias, rest[:-1])
    y = y if a.dim() > 1 else y.squeeze(-2)
    return y if b.dim() > 1 else y.squeeze(-1)


def modewise_linear(x: Tensor, weight: Tensor, precision: str | None) -> Tensor:
    checks.check_modewise_linear(x, weight)
    return _Modewise(precision)(x, weight)
