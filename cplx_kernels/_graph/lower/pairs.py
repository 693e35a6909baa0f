"""Real ops on the (..., 2) form of a complex tensor, as `stack`, `.real` and their gradients.

Left alone, they would make a loop of two steps the innermost one, which no compiler vectorises.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from cplx_kernels._graph.lower.parts import Parts
from cplx_kernels._graph.nodes import same_sizes

aten = torch.ops.aten


def is_paired(node: Node) -> bool:
    value = node.meta.get("val")
    return (
        isinstance(value, Tensor)
        and value.dtype in (torch.float32, torch.float64, torch.bool)
        and same_sizes(value.shape[-1:], [2])
    )


def _is_last(node: Node, dim: int) -> bool:
    return dim in (-1, node.meta["val"].dim() - 1)


def picked(node: Node, z: Parts) -> Any:
    """What a view of the last axis gives, if its operand has these parts."""
    op, both = node.target, [z.re, z.im]
    source: Any = node.args[0]
    args: Any = node.args[1:]
    if op is aten.select.int and _is_last(source, args[0]) and isinstance(args[1], int):
        return both[args[1]]
    if op is aten.unbind.int and args and _is_last(source, args[0]):
        return both
    columns = [part.unsqueeze(-1) for part in both]
    if op is aten.split_with_sizes.default and args[1:] and _is_last(source, args[1]):
        return columns if args[0] == [1, 1] else NotImplemented
    if op is aten.slice.Tensor and args[1:] in ((0, 1), (1, 2)) and _is_last(source, args[0]):
        return columns[args[1]]
    return NotImplemented


def made(
    node: Node, known: list[Node], value: Callable[[Node], Any], parts: Callable[[Node], Parts]
) -> Any:
    """The parts of a paired node. Those of its `known` operands are at hand without a split."""
    op: Any = node.target
    args: Any = node.args
    if op in (aten.cat.default, aten.stack.default) and len(args) == len(args[0]) == 2:
        halves = [value(each) for each in args[0]]
        if _is_last(node, args[1]) and op is aten.stack.default:
            return Parts(*halves)
        if _is_last(node, args[1]) and all(same_sizes(h.shape[-1:], [1]) for h in halves):
            return Parts(*(half.squeeze(-1) for half in halves))
    if op is aten.select_scatter.default and _is_last(node, args[2]) and args[3] in (0, 1):
        old, new = parts(args[0]), value(args[1])
        return Parts(old.re, new) if args[3] else Parts(new, old.im)
    if op is aten.select_backward.default and _is_last(node, args[2]) and args[3] in (0, 1):
        new = value(args[0])
        return Parts(torch.zeros_like(new), new) if args[3] else Parts(new, torch.zeros_like(new))
    # A part with no axes would be promoted as a number is.
    pointwise = torch.Tag.pointwise in getattr(op, "tags", ()) and node.meta["val"].dim() > 1
    if not (known and pointwise) or node.kwargs.get("memory_format") not in _ANY_RANK:
        return NotImplemented

    def part(index: int) -> Tensor:
        def pick(given: Node) -> Any:
            if given in known:
                return parts(given).im if index else parts(given).re
            x = value(given)
            if not isinstance(x, Tensor) or x.dim() == 0:
                return x
            return x.expand(node.meta["val"].shape).select(-1, index)

        return op(*map_arg(args, pick), **map_arg(node.kwargs, pick))

    return Parts(part(0), part(1))


_ANY_RANK = (None, torch.contiguous_format, torch.preserve_format)
