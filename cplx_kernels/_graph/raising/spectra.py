"""Cuts FFTs down to the modes that are read, and inverse FFTs to those that may be other than 0.

Only the transform is replaced. The slices, zeros and assignments around it stay, so they mean what
they did, even where they overlap. With dynamic shapes, each comparison of sizes here adds a guard.
"""

import math
from typing import Any

from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from cplx_kernels._graph.nodes import arguments
from cplx_kernels._graph.raising import calls
from cplx_kernels._graph.raising.modes import FORWARD, INVERSE, demand, support, transformed_axes
from cplx_kernels._graph.raising.program import Program, op_of, value
from cplx_kernels._graph.recording import Unrecordable
from cplx_kernels._ops.spectral.modes import FEWEST_VALUES, Axis, by_product
from cplx_kernels._runtime.backends import backend_for
from cplx_kernels._runtime.tracing import hint

#: With fewer values than this behind the transformed axes, a whole FFT stays one.
_FEWEST_COLUMNS = 16


def prune_transforms(program: Program) -> None:
    # All are judged first, since one transform may pass its zeros on to another.
    nodes = [node for node in program.graph.nodes if op_of(node) in FORWARD | INVERSE]
    for node, axes in [(node, _axes(program, node)) for node in nodes]:
        if axes and _pays(node, axes):
            function = calls.sparse_spectrum if op_of(node) in FORWARD else calls.signal_of
            described = [tuple(axis) for axis in axes]
            try:
                new = program.call(node, function, node.args[0], described, arguments(node)["norm"])
            except Unrecordable:
                continue
            kept = " x ".join(f"{hint(axis.modes)} of {hint(axis.stored)}" for axis in axes)
            whole = all(hint(axis.modes) == hint(axis.stored) for axis in axes)
            how = "by products" if whole else f"cut to {kept} modes"
            program.note(True, f"{op_of(node).__name__[4:]}, {how}", node)
            program.replace({node: new})


def _axes(program: Program, node: Any) -> list[Axis]:
    x, y = value(node.args[0]), value(node)
    exact = x.dtype.is_floating_point or x.dtype.is_complex
    if not exact or backend_for(x) == "reference" or free_unbacked_symbols((x, y)):
        return []
    dims, real, axes = transformed_axes(node), "rfft" in op_of(node).__name__, []
    given = arguments(node)
    lengths = value(given["s"] if "s" in given else [given["n"]]) or [None] * len(dims)
    for dim, length in zip(dims, lengths, strict=True):
        halved = real and dim == dims[-1]
        if op_of(node) in FORWARD:
            length = x.shape[dim] if length is None or length == -1 else length
            axis = Axis(dim - x.dim(), length, demand(program, node, dim), halved)
        else:
            axis = Axis(dim - x.dim(), y.shape[dim], [], halved)
            runs = support(program, node.args[0], dim, node)
            clipped = [
                (start, stop if stop <= axis.stored else axis.stored) for start, stop in runs
            ]
            axis = axis._replace(runs=[run for run in clipped if run[0] < run[1]])
        axes.append(axis)
    return axes if all(axis.runs for axis in axes) else []


def _pays(node: Node, axes: list[Axis]) -> bool:
    """If the innermost step, which has the most values, drops half of them or is a product.

    Products also beat a whole FFT along outer axes, for which torch transposes the tensor twice.
    """
    signal = value(node.args[0] if op_of(node) in FORWARD else node)
    values, last = hint(signal.numel()), axes[-1]
    short = [by_product(hint(a.modes), hint(a.length), values, signal.is_cpu) for a in axes]
    behind = signal.shape[signal.dim() + 1 + max(axis.dim for axis in axes) :]
    if all(short) and hint(math.prod(behind)) >= _FEWEST_COLUMNS:
        return True
    if values < FEWEST_VALUES or 2 * hint(last.modes) > hint(last.stored):
        return False
    return len(axes) > 1 or short[-1]
