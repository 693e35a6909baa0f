"""Removes the nodes that change nothing, and those that repeat an earlier one."""

from typing import Any

import torch
from torch.fx import Graph, Node

from cplx_kernels._graph.nodes import arguments, same_sizes
from cplx_kernels._graph.real.constants import Constants
from cplx_kernels._graph.real.editing import Editor, calls, shape_of

aten = torch.ops.aten
_FILLS: dict[Any, int] = {
    aten.zeros_like.default: 0,
    aten.zeros.default: 0,
    aten.new_zeros.default: 0,
}
#: These give their operand if they keep its shape and type.
_IDLE = (aten.expand.default, aten.slice.Tensor, aten.reshape.default)
_NEUTRAL: dict[Any, int] = {
    aten.add.Tensor: 0,
    aten.sub.Tensor: 0,
    aten.mul.Tensor: 1,
    aten.div.Tensor: 1,
}


def _is_all(x: Any, number: int, constants: Constants) -> bool:
    if not isinstance(x, Node):
        return x == number
    if x in constants:
        return bool((constants[x] == number).all())
    return _FILLS.get(x.target) == number


def _unchanged(node: Node, constants: Constants) -> list[Any]:
    """The operands that the node passes on, if their shape and type are the result's."""
    if node.target in _IDLE:
        return [node.args[0]]
    if node.target is aten.cat.default:
        return arguments(node)["tensors"]
    if node.target not in _NEUTRAL or arguments(node).get("alpha", 1) != 1:
        return []
    a, b = node.args[:2]
    orders = [(a, b), (b, a)] if node.target in (aten.add.Tensor, aten.mul.Tensor) else [(a, b)]
    return [x for x, other in orders if _is_all(other, _NEUTRAL[node.target], constants)]


def simplify(graph: Graph, constants: Constants) -> None:
    """`re + 1j * im` leaves products with a literal 0. They go, so no NaN crosses between parts."""
    editor = Editor(graph)
    for node in calls(graph):
        value: Any = node.meta.get("val")
        for x in _unchanged(node, constants):
            given = x.meta.get("val") if isinstance(x, Node) else None
            same_type = isinstance(given, torch.Tensor) and given.dtype == value.dtype
            if same_type and same_sizes(shape_of(x), shape_of(node)):
                node.replace_all_uses_with(x)
                break
        else:
            scalars = [x for x in node.all_input_nodes if x in constants and not shape_of(x)]
            if node.target is aten.mul.Tensor and any(_is_all(x, 0, constants) for x in scalars):
                editor.replace(node, _zeros_like, value)
    graph.eliminate_dead_code()


def _zeros_like(x: torch.Tensor) -> torch.Tensor:
    return torch.zeros(x.shape, dtype=x.dtype, device=x.device)


def share(graph: Graph, constants: Constants) -> None:
    """Nodes are told apart by their text, since 1, 1.0 and True are equal as values."""
    seen: dict[Any, Node] = {}
    key: tuple[Any, ...]
    for node in list(graph.nodes):
        if node in constants and constants[node].numel() == 1:
            key = repr(constants[node].tolist()), constants[node].dtype, constants[node].device
        elif node.op == "call_function" and not node.is_impure():
            key = node.target, repr(node.args), repr(node.kwargs)
        else:
            continue
        if seen.setdefault(key, node) is not node:
            node.replace_all_uses_with(seen[key])
    graph.eliminate_dead_code()
