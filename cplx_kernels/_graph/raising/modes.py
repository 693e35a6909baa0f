"""Along one axis: which indices of a tensor are ever read, and which may hold anything but 0."""

import math
from typing import Any

import torch
from torch.fx import Node

from cplx_kernels._graph.nodes import arguments, same_sizes
from cplx_kernels._graph.raising.program import Program, op_of, value
from cplx_kernels._graph.raising.spelling import name_of
from cplx_kernels._ops.spectral.modes import Runs, wrapped

aten = torch.ops.aten
FORWARD = {getattr(aten, f"fft_{real}fft{n}") for real in ("", "r") for n in ("", "2", "n")}
INVERSE = {getattr(aten, f"fft_i{real}fft{n}") for real in ("", "r") for n in ("", "2", "n")}
_ZEROS = {aten.zeros, aten.zeros_like, aten.new_zeros}
_RESHAPES = {aten.reshape, aten.view, aten.flatten, aten.unflatten, aten.unsqueeze, aten.squeeze}
#: Each value stays at its index, and 0 stays 0.
_IN_PLACE = {aten.real, aten.imag, aten.view_as_real, aten.view_as_complex, aten.conj, aten.alias}
_IN_PLACE |= {aten.contiguous, aten.clone, aten.to, aten.neg, aten.relu, aten.softshrink, aten.gelu}
_SHIFTS = {aten.fft_fftshift, aten.fft_ifftshift, aten.roll}


def transformed_axes(node: Node) -> list[int]:
    given, rank = arguments(node), value(node).dim()
    dims = given["dim"]
    if dims is None:
        dims = range(-len(given.get("s") or range(rank)), 0)
    return [dim % rank for dim in ([dims] if isinstance(dims, int) else dims)]


def _merged(runs: Runs) -> Runs:
    merged: list[tuple[Any, Any]] = []
    for start, stop in sorted((run for run in runs if run[0] < run[1]), key=lambda run: run[0]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], (stop if stop > merged[-1][1] else merged[-1][1])
        else:
            merged.append((start, stop))
    return merged


def _everything(node: Any, dim: int) -> Runs:
    return [(0, value(node).shape[dim])]


def _step(node: Any, dim: int) -> tuple[int, Any] | None:
    """Where an axis of a node's first operand goes: its new axis, and the index that comes first.

    The node's index i is then the operand's index i + first, around a circle.
    """
    op = op_of(node)
    if op not in _IN_PLACE | _RESHAPES | _SHIFTS | {
        aten.slice,
        aten.narrow,
        aten.select,
        aten.permute,
        aten.transpose,
    }:
        return None
    given = {name: value(argument) for name, argument in arguments(node).items()}
    old, new = value(node.args[0]).shape, value(node).shape
    if op in _IN_PLACE:
        return (dim, 0) if dim < len(new) else None
    if op in _RESHAPES:
        for index, size in enumerate(new):
            if same_sizes([size, math.prod(new[:index])], [old[dim], math.prod(old[:dim])]):
                return index, 0
        return None
    if op is aten.permute:
        return [each % len(old) for each in given["dims"]].index(dim), 0
    if op is aten.transpose:
        a, b = given["dim0"] % len(old), given["dim1"] % len(old)
        return {a: b, b: a}.get(dim, dim), 0
    if op is aten.roll:
        if len(given["dims"]) != len(given["shifts"]):
            return None
        shifts = [
            s for s, d in zip(given["shifts"], given["dims"], strict=True) if d % len(old) == dim
        ]
        return dim, -sum(shifts) % old[dim]
    if op in _SHIFTS:
        half = (old[dim] + (op is aten.fft_fftshift)) // 2
        count = transformed_axes(node).count(dim)
        return (dim, half * count) if count < 2 else None
    along = given["dim"] % len(old)
    if op is aten.select:
        return None if along == dim else (dim - (along < dim), 0)
    if along != dim:
        return dim, 0
    start = given["start"] or 0
    if given.get("step", 1) != 1 or isinstance(start, torch.Tensor):
        return None
    return dim, start if start >= 0 else start + old[dim] if start + old[dim] >= 0 else 0


def _moved(runs: Runs, by: Any, size: Any) -> Runs:
    """Around a circle, by less than a turn either way."""
    starts = [(start + by, stop - start) for start, stop in runs if start < stop]
    return [
        r for start, n in starts for r in wrapped(start - size if start >= size else start, n, size)
    ]


def demand(program: Program, node: Node, dim: int) -> Runs:
    runs: list[tuple[Any, Any]] = []
    for user in node.users:
        if name_of(user) == "size" or op_of(user) in _ZEROS:
            continue
        step = _step(user, dim) if program.is_pure(user) and user.args[:1] == (node,) else None
        if step is None:
            return _everything(node, dim)
        runs += _moved(demand(program, user, step[0]), step[1], value(node).shape[dim])
    return _merged(runs)


def _source(node: Any, dim: int) -> tuple[int, Any] | None:
    """As `_step`, from an axis of the node to that of its operand."""
    rank = (
        value(node.args[0]).dim()
        if node.args and isinstance(value(node.args[0]), torch.Tensor)
        else 0
    )
    for old in range(rank):
        if (step := _step(node, old)) and step[0] == dim:
            return old, step[1]
    return None


def _written(program: Program, writer: Any, node: Node, dim: int) -> Runs:
    """The indices of a node that a write to one of its views may make other than 0."""
    if op_of(writer) is aten.zero_:
        return []
    views = [writer.args[0]] if op_of(writer) in (aten.copy_, aten.add_, aten.sub_) else []
    while (
        views and views[-1] is not node and program.is_pure(views[-1]) and views[-1].all_input_nodes
    ):
        views.append(views[-1].all_input_nodes[0])
    if not views or views[-1] is not node:
        return _everything(node, dim)
    first, axis, last = 0, dim, node
    for view in views[-2::-1]:
        if (step := _step(view, axis)) is None:
            break
        first, axis, last = first + step[1], step[0], view
    return [(first, first + value(last).shape[axis])]


def support(program: Program, node: Any, dim: int, reader: Node) -> Runs:
    """As the reader finds the node."""
    op, size = op_of(node), value(node).shape[dim]
    if not program.is_pure(node):
        return _everything(node, dim)
    source = _source(node, dim)
    is_view = program.is_view(node)
    if source:
        old = value(node.args[0]).shape[source[0]]
        inner = support(program, node.args[0], source[0], reader if is_view else node)
        runs: Runs = [(a, b if b <= size else size) for a, b in _moved(inner, -source[1], old)]
    elif op in _ZEROS:
        runs = []
    else:
        runs = [] if is_view else _computed(program, node, dim)
        if is_view:
            return _everything(node, dim)
    for writer in [] if is_view else program.writers(node, reader):
        runs = [*runs, *_written(program, writer, node, dim)]
    return _merged(runs)


def _computed(program: Program, node: Any, dim: int) -> Runs:
    """The support of a new tensor that is made of others."""
    op, result = op_of(node), value(node)
    given = arguments(node) if op else {}
    if op in (aten.cat, aten.stack):
        along, runs, first = given["dim"] % result.dim(), [], 0
        rank = result.dim() - (op is aten.stack)
        if all(value(t).dim() == rank for t in given["tensors"]) and (
            op is aten.cat or along != dim
        ):
            axis = dim - (op is aten.stack and along < dim)
            for tensor in given["tensors"]:
                runs += [(a + first, b + first) for a, b in support(program, tensor, axis, node)]
                first += value(tensor).shape[axis] if along == dim else 0
            return runs
    elif op is aten.complex and all(same_sizes(value(t).shape, result.shape) for t in node.args):
        return [run for part in node.args for run in support(program, part, dim, node)]
    elif op is aten.pad and given["mode"] == "constant" and not given["value"]:
        before = [*value(given["pad"]), *[0] * 2 * result.dim()][2 * (result.dim() - 1 - dim)]
        inner, size = support(program, node.args[0], dim, node), result.shape[dim]
        if before >= 0:
            return [(a + before, b + before if b + before <= size else size) for a, b in inner]
    elif op in FORWARD | INVERSE and dim not in transformed_axes(node):
        return support(program, node.args[0], dim, node)
    return _everything(node, dim)
