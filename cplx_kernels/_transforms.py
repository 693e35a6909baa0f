"""The ops under torch.func and forward-mode AD, in which C++ autograd functions cannot take part.

Each function here has the arguments of the op of its name. Products and smooth activations are
Python autograd functions over the kernels, and torch's own ops do the rest.
"""

from typing import Any

import torch
from torch import Tensor

from cplx_kernels import _shapes
from cplx_kernels._derivatives import Activate, on_kernels
from cplx_kernels._function import Transformable, batch_first, primals_of
from cplx_kernels._pointwise import activate_along


class _Bilinear(Transformable):
    """What a product of two operands needs, apart from its own forward, backward and vmap."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, str | None], output: Tensor) -> None:
        a, b, ctx.precision = inputs
        ctx.save_for_backward(a, b)
        ctx.save_for_forward(a, b)
        ctx.set_materialize_grads(False)

    @classmethod
    def jvp(cls, ctx: Any, da: Tensor | None, db: Tensor | None, _: None) -> Tensor:
        with primals_of(ctx) as (a, b):
            first, *rest = (
                cls.call(left, right, ctx.precision)
                for left, right in ((da, b), (a, db))
                if left is not None and right is not None
            )
            return sum(rest, first)

    @classmethod
    def backward(cls, ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors

        def gradient(of: Tensor, left: Any, right: Any) -> Tensor:
            result = cls.call(left, right, ctx.precision)
            return result if of.is_complex() else result.real

        for_a, for_b, _ = (needed and grad is not None for needed in ctx.needs_input_grad)
        return (
            gradient(a, grad, cls.adjoint(b)) if for_a else None,
            gradient(b, cls.adjoint(a), grad) if for_b else None,
            None,
        )

    @staticmethod
    def adjoint(operand: Tensor) -> Tensor:
        raise NotImplementedError


class _Product(_Bilinear):
    """a @ b, for operands with the same batch axes."""

    @staticmethod
    def forward(a: Tensor, b: Tensor, precision: str | None) -> Tensor:
        return torch.ops.cplx_kernels.matmul.default(a, b, precision=precision)

    @staticmethod
    def adjoint(operand: Tensor) -> Tensor:
        return operand.mH

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], a: Tensor, b: Tensor, precision: Any) -> Any:
        if dims[1] is None:  # The batch is more rows of a.
            a = a.movedim(dims[0], -3)
            rows = _Product.call(a.flatten(-3, -2), b, precision)
            return rows.unflatten(-2, a.shape[-3:-1]), a.dim() - 3
        a, b = (batch_first(t, dim, info.batch_size) for t, dim in zip((a, b), dims, strict=False))
        return _Product.call(a, b, precision), 0


class _Modewise(_Bilinear):
    @staticmethod
    def forward(a: Tensor, b: Tensor, precision: str | None) -> Tensor:
        return torch.ops.cplx_kernels.modewise_linear.default(a, b, precision)

    @staticmethod
    def adjoint(operand: Tensor) -> Tensor:
        return operand.transpose(0, 1).conj()

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], a: Tensor, b: Tensor, precision: Any) -> Any:
        a, b_each = (batch_first(t, d, info.batch_size) for t, d in zip((a, b), dims, strict=False))
        if dims[1] is None:
            return _Modewise.call(a.flatten(0, 1), b, precision).unflatten(0, a.shape[:2]), 0
        return _Modewise.call(a.movedim(0, 2), b_each.movedim(0, 2), precision), 2  # one more mode


def _product(a: Tensor, b: Tensor, precision: str | None) -> Tensor:
    """a @ b with broadcasting. If b is one matrix, all of a's leading axes are rows."""
    if b.dim() > 2:
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return _Product.call(*(t.expand(*batch, *t.shape[-2:]) for t in (a, b)), precision)
    if a.dim() == 2:
        return _Product.call(a, b, precision)
    rows = a.reshape(a.shape[:-1].numel(), a.shape[-1])
    return _Product.call(rows, b, precision).reshape(*a.shape[:-1], b.shape[1])


def activate(
    z: Tensor,
    bias: Tensor | None,
    name: str,
    constants: tuple[float, ...],
    parameter: Tensor | None,
    dim: int,
) -> Tensor:
    if not on_kernels(name, parameter, z):
        return activate_along(z, bias, name, constants, parameter, dim)
    return Activate.call((name, constants), activate_along(z, bias, "identity", (), None, dim))


def _finish(z: Tensor, bias: Tensor | None, activation: tuple[Any, ...]) -> Tensor:
    name, constants, parameter = activation
    return activate(z if bias is None else z + bias, None, name, constants, parameter, -1)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    _shapes.check_linear(x, weight, bias)
    return _finish(_product(x, weight.mT, rest[-1]), bias, rest[:-1])


def grouped_linear(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    _shapes.check_grouped_linear(x, weight, bias)
    rows = x.reshape(x.shape[:-2].numel(), *x.shape[-2:]).transpose(0, 1)
    z = _Product.call(rows, weight.mT, rest[-1]).transpose(0, 1)
    return _finish(z.reshape(*x.shape[:-1], weight.shape[1]), bias, rest[:-1])


def matmul(a: Tensor, b: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    _shapes.check_matmul(a, b, bias)
    z = _product(a if a.dim() > 1 else a[None], b if b.dim() > 1 else b[:, None], rest[-1])
    y = _finish(z, bias, rest[:-1])
    y = y if a.dim() > 1 else y.squeeze(-2)
    return y if b.dim() > 1 else y.squeeze(-1)


def modewise_linear(x: Tensor, weight: Tensor, precision: str | None) -> Tensor:
    _shapes.check_modewise_linear(x, weight)
    return _Modewise.call(x, weight, precision)
