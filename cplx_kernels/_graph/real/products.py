"""Matrix products: by Eq. 11's block weight if one operand is constant, else as four real ones."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph

from cplx_kernels._graph.lower import Parts
from cplx_kernels._graph.real.constants import Constants
from cplx_kernels._graph.real.editing import Editor, calls, joined, parted

aten = torch.ops.aten
PRODUCTS = (aten.matmul.default, aten.mm.default, aten.bmm.default)


def four_products(a: Parts, b: Parts) -> Parts:
    return Parts(a.re @ b.re - a.im @ b.im, a.re @ b.im + a.im @ b.re)


def _by_blocks(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.mT + bias. A real x needs only half of the block (Eq. 12)."""
    if weight.dim() == 1:
        return _by_blocks(x, weight.unsqueeze(0), bias).squeeze(-1)
    block = torch.stack([weight, weight * 1j], -1).flatten(-2) if x.is_complex() else weight
    block = joined(block, -2)
    if weight.dim() > 2:
        return parted(aten.matmul(joined(x, -1), block.mT), -1)
    bias = None if bias is None else joined(bias.expand(*bias.shape[:-1], len(weight)), -1)
    return parted(aten.linear(joined(x, -1), block, bias), -1)


def use_blocks(graph: Graph, constants: Constants) -> None:
    editor = Editor(graph)

    def operand(node: Any) -> Tensor:
        """As it was before it was made complex."""
        value = editor.value(node)
        if node.target is aten._to_copy.default:
            source = editor.value(node.args[0])
            return source if source.dtype == value.dtype.to_real() else value
        return value

    def product(node: Any) -> Any:
        a, b, *bias = node.args
        if node.target is aten.linear.default:
            return _by_blocks(operand(a), editor.value(b), *(t and editor.value(t) for t in bias))
        x, y = editor.value(a), editor.value(b)
        if b in constants:
            return _by_blocks(operand(a), y.mT if y.dim() > 1 else y)
        if a in constants and min(x.dim(), y.dim()) > 1:
            return _by_blocks(operand(b).mT, x).mT
        return NotImplemented

    for node in calls(graph):
        if node.target in (*PRODUCTS, aten.linear.default) and node.meta["val"].is_complex():
            editor.replace(node, product, node)
