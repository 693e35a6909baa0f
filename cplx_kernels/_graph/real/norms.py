"""Folds a batch norm in evaluation into the convolution or linear layer before it."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from cplx_kernels._graph.nodes import arguments, same_sizes
from cplx_kernels._graph.real.constants import Constants
from cplx_kernels._graph.real.editing import calls, shape_of

aten = torch.ops.aten
_REAL_NORM = aten._native_batch_norm_legit_no_training.default


def _values(node: Node, keys: tuple[str, ...], constants: Constants) -> list[Any] | None:
    """Arguments in doubles, if they are all constant or None."""
    given = [arguments(node)[key] for key in keys]
    if not all(each is None or each in constants for each in given):
        return None
    return [None if each is None else constants[each].double() for each in given]


def _affine_map(node: Node, constants: Constants) -> tuple[Tensor, Tensor] | None:
    """The (groups, k, k) matrices and the shift, if the node mixes only runs of k channels."""
    if node.target is _REAL_NORM and all(user.args[1] == 0 for user in node.users):
        if values := _values(node, ("weight", "bias", "running_mean", "running_var"), constants):
            weight, bias, mean, var = values
            gain = (var + arguments(node)["eps"]).rsqrt() * (1 if weight is None else weight)
            return gain[:, None, None], (0 if bias is None else bias) - gain * mean
    elif node.target is aten.convolution.default:
        given, values = arguments(node), _values(node, ("weight", "bias"), constants)
        plain = not (given["transposed"] or any(given["padding"])) and set(given["stride"]) == {1}
        if plain and values and values[1] is not None:
            (weight, bias), groups = values, given["groups"]
            if weight.shape[:2] == (2 * groups, 2) and weight.numel() == 4 * groups:
                return weight.reshape(groups, 2, 2), bias
    return None


def _layer_before(node: Any, axis: int) -> Node | None:
    """The layer whose features are along this axis, if nothing else reads its result."""
    if len(node.users) != 1 or not isinstance(node.target, torch._ops.OpOverload):
        return None
    shape, name = shape_of(node), node.target.overloadpacket.__name__
    if node.target is aten.linear.default:
        return node if axis == len(shape) - 1 and len(shape_of(node.args[1])) == 2 else None
    if name == "convolution" or name.removesuffix(f"{len(shape) - 2}d") in (
        "conv",
        "conv_transpose",
    ):
        return node if axis == 1 else None
    if node.target is aten.permute.default:
        return _layer_before(node.args[0], node.args[1][axis] % len(shape))
    if node.target is aten.slice.Tensor and arguments(node)["dim"] % len(shape) != axis:
        return _layer_before(node.args[0], axis)
    if node.target is aten.reshape.default:
        old, wanted = shape_of(node.args[0]), [shape[axis], math.prod(shape[axis + 1 :])]
        for dim, size in enumerate(old):
            if same_sizes([size, math.prod(old[dim + 1 :])], wanted):
                return _layer_before(node.args[0], dim)
    return None


def _fold(layer: Node, matrices: Tensor, shift: Tensor, constants: Constants) -> bool:
    given, values = arguments(layer), _values(layer, ("weight", "bias"), constants)
    if values is None:
        return False
    (weight, bias), groups = values, given.get("groups", 1)
    transposed = given.get("transposed", "transpose" in str(layer.target))
    if len(shift) // groups % matrices.shape[1]:
        return False

    def mixed(rows: Tensor) -> Tensor:
        return (matrices @ rows.reshape(*matrices.shape[:2], -1)).reshape(rows.shape)

    def swapped(weight: Tensor) -> Tensor:
        """A transposed convolution has the inputs of each group first."""
        if not transposed:
            return weight
        return weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)

    new = swapped(mixed(swapped(weight))), shift if bias is None else mixed(bias) + shift
    name, dtype = given["weight"].name, layer.meta["val"].dtype
    folded = [constants.add(each.to(dtype), name) for each in new]
    layer.args = layer.args[0], *folded, *layer.args[3:]
    return True


def fold_norms(graph: Graph, constants: Constants) -> None:
    for node in calls(graph):
        affine = _affine_map(node, constants)
        layer = affine and _layer_before(node.args[0], 1)
        if affine and layer and _fold(layer, *affine, constants):
            for result in list(node.users) if node.target is _REAL_NORM else [node]:
                result.replace_all_uses_with(node.args[0])  # type: ignore[arg-type]
                graph.erase_node(result)
            if node.target is _REAL_NORM:
                graph.erase_node(node)
