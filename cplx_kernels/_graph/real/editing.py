"""Replacing nodes by the results of ordinary torch code."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node, map_arg

from cplx_kernels._graph.recording import Recorder, Unrecordable

aten = torch.ops.aten
_WHOLE = (aten.reshape.default, aten.linear.default, aten.matmul.default)


class Editor(Recorder):
    """A recorder that keeps reshapes and products whole, so that they depend on no strides."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.composites = op in _WHOLE
        return super().__torch_dispatch__(op, types, args, kwargs)

    def replace(self, node: Node, function: Callable[..., Any], *arguments: Any) -> bool:
        """Put the function's result in the node's place, unless that is NotImplemented."""
        try:
            with self.before(node), torch._C._AutoDispatchBelowAutograd():
                result = function(*arguments)
        except Unrecordable:
            return False
        if result is NotImplemented:
            return False
        if isinstance(result, Tensor):
            node.replace_all_uses_with(self.node(result))
        else:
            for item in list(node.users):
                assert item.target is operator.getitem
                item.replace_all_uses_with(self.node(result[item.args[1]]))
                self.graph.erase_node(item)
        self.graph.erase_node(node)
        return True

    def respell(self, node: Node, function: Callable[..., Any]) -> bool:
        """As `replace`, for a function of the node's own arguments."""
        args, kwargs = map_arg((node.args, node.kwargs), self.value)
        return self.replace(node, lambda: function(*args, **kwargs))


def calls(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op == "call_function"]


def shape_of(node: Any) -> list[Any]:
    return list(node.meta["val"].shape)


def folded(pairs: Tensor, axis: int) -> Tensor:
    """Merge an axis with the next one, which holds the parts."""
    shape = list(pairs.shape)
    return pairs.reshape(*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


def unfolded(whole: Tensor, axis: int) -> Tensor:
    shape = list(whole.shape)
    return whole.reshape(*shape[:axis], shape[axis] // 2, 2, *shape[axis + 1 :])


def joined(z: Tensor, axis: int) -> Tensor:
    """A complex tensor with its parts interleaved along an axis. A real one stays as it is."""
    axis %= z.dim()
    return folded(torch.stack([z.real, z.imag], axis + 1), axis) if z.is_complex() else z


def parted(whole: Tensor, axis: int) -> Tensor:
    """The inverse of `joined`."""
    axis %= whole.dim()
    pairs = unfolded(whole, axis)
    return torch.complex(pairs.select(axis + 1, 0), pairs.select(axis + 1, 1))
