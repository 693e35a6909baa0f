"""Exports a model, and takes its complex ops apart until the table of real forms knows them all."""

import functools
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.nn import Module

from cplx_kernels._graph.lower import RULES, Table
from cplx_kernels._graph.nodes import memory_order, tensors_in
from cplx_kernels._graph.real import fourier, layers, products, recurrent
from cplx_kernels._graph.real.editing import joined, parted
from cplx_kernels._graph.recording import is_composite
from cplx_kernels._ops import standins
from cplx_kernels._runtime.tracing import hint

aten = torch.ops.aten
Function = Callable[..., Any]

TABLE = Table(RULES)
TABLE.rule(*products.PRODUCTS)(products.four_products)
for _op, _rule in fourier.CALLS.items():
    TABLE.rule(_op)(_rule)


def _as_strided(x: Tensor, size: Any, stride: Any, offset: Any = None) -> Tensor:
    """As a gather, since the passes do not keep strides."""
    memory = x.permute(memory_order(x))
    if not memory.is_contiguous():
        raise RuntimeError("as_strided of a tensor with gaps has no real form; use unfold instead")
    index = torch.full((), 0 if offset is None else offset - x.storage_offset(), device=x.device)
    for count, step in zip(size, stride, strict=True):
        index = index.unsqueeze(-1) + step * torch.arange(count, device=x.device)
    return memory.flatten()[index]


def _view_dtype(x: Tensor, dtype: torch.dtype) -> Any:
    if x.dtype.to_real() != dtype.to_real() or x.dtype == dtype:
        return NotImplemented
    return joined(x, -1) if x.is_complex() else parted(x, -1)


def _zeros(op: Any) -> Function:
    return lambda *given, memory_format=None, **options: op(*given, **options)


def _product_over(x: Tensor, dim: int, keepdim: bool = False) -> Any:
    if not isinstance(x.shape[dim], int):
        return NotImplemented
    return math.prod(x.split(1, dim) if keepdim else x.unbind(dim))


#: For complex tensors, in place of torch's own decompositions.
_SIMPLER: dict[Any, Function] = {
    aten.addmm.default: lambda c, a, b, beta=1, alpha=1: beta * c + alpha * (a @ b),
    aten.baddbmm.default: lambda c, a, b, beta=1, alpha=1: beta * c + alpha * (a @ b),
    aten.dot.default: lambda a, b: a @ b,
    aten.mv.default: lambda a, b: a @ b,
    aten.vdot.default: lambda a, b: a.conj() @ b,
    aten.prod.dim_int: _product_over,
    aten.empty.memory_format: _zeros(aten.zeros),
    aten.empty_like.default: _zeros(aten.zeros_like),
    aten.new_empty.default: _zeros(aten.new_zeros),
}


def _if_complex(op: Any, function: Function) -> Function:
    """Real ops stay whole, since ONNX has many of them."""

    def decompose(*args: Any, **kwargs: Any) -> Any:
        types = [*(t.dtype for t in tensors_in((args, kwargs))), kwargs.get("dtype")]
        is_complex = any(dtype is not None and dtype.is_complex for dtype in types)
        return function(*args, **kwargs) if is_complex else NotImplemented

    return function if "fft" in op.name() or "stft" in op.name() else decompose


def _by_name(op: Any, function: Function) -> Function:
    defaults = {argument.name: argument.default_value for argument in op._schema.arguments}
    return lambda *args, **kwargs: function(
        **defaults | dict(zip(defaults, args, strict=False)) | kwargs
    )


@functools.cache
def _decompositions(fft: str) -> dict[Any, Function]:
    table: dict[Any, Function] = {
        op: function
        for op, function in torch.export.default_decompositions().items()
        if op.namespace == "aten" and (is_composite(op) or not TABLE.find(op))
    }
    del table[aten.linear.default], table[aten.matmul.default]
    table |= _SIMPLER | {op: _by_name(op, f) for op, f in layers.CONVOLUTIONS.items()}
    table = {op: _if_complex(op, function) for op, function in table.items()}
    for name, (_, function) in standins.definitions().items():
        op = getattr(torch.ops.cplx_kernels, name).default
        table[op] = _by_name(op, layers.OURS[name]) if name in layers.OURS else function
    table |= {aten.as_strided.default: _as_strided, aten.view.dtype: _view_dtype}
    return table | recurrent.LAYERS | (fourier.PRODUCTS if fft == "matmul" else {})


@contextmanager
def _einsums_of_any_size() -> Iterator[None]:
    """opt_einsum fixes each size that it reads, though its order of steps serves for all sizes."""
    if (planner := sys.modules.get("opt_einsum")) is None:
        yield
        return
    plan = planner.contract_expression  # tensorly calls it, and so neuraloperator does.

    def by_hints(equation: str, *shapes: Any, **options: Any) -> Any:
        hints = (tuple(map(hint, s)) if isinstance(s, tuple) else s for s in shapes)
        return plan(equation, *hints, **options)

    with (
        mock.patch.object(planner, "contract_expression", by_hints),
        torch.backends.opt_einsum.flags(enabled=False),
    ):
        yield


def trace(
    model: Module, inputs: tuple[Any, ...], dynamic_shapes: Any, fft: str
) -> tuple[ExportedProgram, dict[str, Any]]:
    """The program, and the size of each axis that export has found to be dynamic."""
    table = dict(_decompositions(fft))
    with recurrent.any_length(), _einsums_of_any_size():
        program = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes, strict=False)
        sizes = {
            f"axis {axis} of {node.name}": size
            for node in program.graph.find_nodes(op="placeholder")
            for tensor in tensors_in(node.meta["val"])
            for axis, size in enumerate(tensor.shape)
            if not is_concrete_int(size)
        }
        return program.run_decompositions(table), sizes
