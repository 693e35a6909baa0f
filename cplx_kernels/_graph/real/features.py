"""Folds a transpose that only reorders a layer's features into that layer's weights.

Such a one stands between a convolution and a dense or recurrent layer, since each keeps the two
parts beside its own axis of features.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph
from torch.utils._pytree import tree_leaves

from cplx_kernels._graph.nodes import arguments, inverse, only_user
from cplx_kernels._graph.real.constants import Constants
from cplx_kernels._graph.real.editing import Editor, calls, shape_of
from cplx_kernels._graph.real.reorders import PERMUTE, RESHAPE

aten = torch.ops.aten


def _reordered(weight: Tensor, dim: int, sizes: list[int], order: list[int]) -> Tensor:
    """As if the innermost part of an axis had been cut into these sizes, and transposed."""
    places = torch.arange(weight.shape[dim], device=weight.device).view(-1, *sizes)
    return weight.index_select(dim, places.permute(0, *[1 + i for i in order]).flatten())


def _input_weights(layer: Any) -> list[Any]:
    if layer.target is aten.linear.default:
        return [layer.args[1]]
    if layer.target not in (aten.lstm.input, aten.gru.input):
        return []
    given = arguments(layer)
    return given["params"][:: 4 if given["has_biases"] else 2][: 1 + given["bidirectional"]]


def _fold(layer: Any, weights: list[Any], dim: int, constants: Constants, *cut: list[int]) -> bool:
    count = math.prod(cut[0])
    if not weights or not all(w in constants and shape_of(w)[dim] % count == 0 for w in weights):
        return False
    for old in set(weights):
        layer.replace_input_with(
            old, constants.add(_reordered(constants[old], dim, *cut), old.name)
        )
    return True


def fold_transposes(graph: Graph, constants: Constants) -> None:
    editor = Editor(graph)
    for node in calls(graph):
        if node.target is not PERMUTE:
            continue
        source, order = arguments(node).values()
        moved = next((i for i, axis in enumerate(order) if i != axis), None)
        if moved is None or not all(isinstance(n, int) and n for n in shape_of(node)[moved:]):
            continue
        order = [axis % len(order) - moved for axis in order[moved:]]
        flat = only_user(node)
        layer = only_user(flat) if flat and flat.target is RESHAPE else None
        if layer and _reads_once(layer, flat, *_input_weights(layer)) and layer.args[0] is flat:
            cut = shape_of(node)[moved:], inverse(order)
            if _fold(layer, _input_weights(layer), -1, constants, *cut):
                flat.update_arg(0, source)
                continue
        layer = source.args[0] if source.target is RESHAPE and only_user(source) else None
        if layer and layer.target is aten.linear.default and only_user(layer):
            weights = [each for each in layer.args[1:] if each is not None]
            plain = [len(shape_of(each)) for each in weights] in ([2], [2, 1])
            if plain and _fold(layer, weights, 0, constants, shape_of(source)[moved:], order):
                editor.replace(node, torch.reshape, editor.value(layer), shape_of(node))


def _reads_once(layer: Any, *operands: Any) -> bool:
    """Equal tensors may have become one node, of which only one use is to change."""
    given = tree_leaves(layer.args)
    return all(given.count(operand) == 1 for operand in operands)
