"""Merges each chain of reshapes and transposes into at most one transpose.

The axes of a chain's first tensor are cut into *atoms*, which every later step only reorders and
regroups. If they end in the order in which they began, no value has moved.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from cplx_kernels._graph.nodes import inverse, same_sizes
from cplx_kernels._graph.real.editing import Editor, calls, shape_of

aten = torch.ops.aten
RESHAPE, PERMUTE = aten.reshape.default, aten.permute.default
#: Its place in the first tensor, which sorts as memory does, and its size.
Atom = tuple[tuple[int, ...], Any]


@dataclass
class _Chain:
    first: Node
    axes: list[list[Atom]]
    transposes: int = 0

    @property
    def atoms(self) -> list[Atom]:
        return [atom for axis in self.axes for atom in axis]


def _is_one(size: Any) -> bool:
    return statically_known_true(size == 1)


def _start(node: Node) -> _Chain:
    return _Chain(node, [[] if _is_one(n) else [((i,), n)] for i, n in enumerate(shape_of(node))])


def _reshaped(chain: _Chain, shape: list[Any]) -> _Chain | None:
    """None if an axis would end inside an atom that it does not divide."""
    waiting, axes = chain.atoms[::-1], []
    for size in shape:
        axis = []
        while not _is_one(size):
            if not waiting or statically_known_true(size == 0):
                return None
            place, length = waiting.pop()
            if not statically_known_true(size % length == 0):
                if not statically_known_true(length % size == 0):
                    return None
                waiting.append(((*place, 1), length // size))
                place, length = (*place, 0), size
            axis.append((place, length))
            size = size // length
        axes.append(axis)
    return _Chain(chain.first, axes, chain.transposes)


def _runs(chain: _Chain) -> tuple[list[Any], list[int]]:
    """The sizes of the runs of atoms that stay together, in their first order, and their last."""
    places = sorted(place for place, _ in chain.atoms)
    runs: list[list[Atom]] = []
    for atom in chain.atoms:
        if not runs or places.index(atom[0]) != places.index(runs[-1][-1][0]) + 1:
            runs.append([])
        runs[-1].append(atom)
    order = sorted(range(len(runs)), key=lambda i: runs[i][0][0])
    return [math.prod(size for _, size in runs[i]) for i in order], inverse(order)


def merge(graph: Graph) -> None:
    editor = Editor(graph)
    chains: dict[Node, _Chain] = {}

    def reshaped(x: Tensor, shape: Any) -> Tensor:
        return x if same_sizes(x.shape, shape) else x.reshape(shape)

    def direct(first: Node, sizes: list[Any], order: list[int], shape: Any) -> Tensor:
        x = editor.value(first)
        return reshaped(reshaped(x, sizes).permute(order) if len(order) > 1 else x, shape)

    for node in calls(graph):
        if node.target not in (RESHAPE, PERMUTE):
            continue
        source: Any = node.args[0]
        before = chains.get(source) or _start(source)
        if node.target is PERMUTE:
            axes = [before.axes[axis] for axis in node.args[1]]  # type: ignore[index, union-attr]
            chains[node] = _Chain(before.first, axes, before.transposes + 1)
        elif chain := _reshaped(before, shape_of(node)):
            chains[node] = chain
    for node, chain in reversed(chains.items()):
        sizes, order = _runs(chain)
        if not node.users:
            graph.erase_node(node)
        elif chain.transposes > (len(order) > 1):
            editor.replace(node, direct, chain.first, sizes, order, shape_of(node))
    for node in calls(graph):
        source = node.args[0] if node.target is RESHAPE else None
        if source is not None and source.target is RESHAPE:
            node.update_arg(0, source := source.args[0])
        if source is not None and same_sizes(shape_of(source), shape_of(node)):
            node.replace_all_uses_with(source)
    graph.eliminate_dead_code()
