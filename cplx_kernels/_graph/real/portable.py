"""Respells real ops, so that the passes meet few kinds and every runtime gets them right.

The ONNX exporter lacks `hypot` and adaptive pooling of volumes, loses the digits of a small `log1p`
or `expm1`, puts `atan2(0, -1)` at -pi, does not broadcast in `copy`, makes a scatter of a write to
a slice, and an invalid one of `istft`.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import Graph

from cplx_kernels._graph.real.editing import Editor, calls

aten = torch.ops.aten
_RESHAPES = (aten.view.default, aten._unsafe_view.default, aten.squeeze, aten.unsqueeze)
_COPIES = (aten.clone, aten.alias, aten.detach, aten.lift_fresh_copy)


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    """It squares only a ratio, so nothing overflows on the way."""
    x, y, limits = x.abs(), y.abs(), torch.finfo(x.dtype)
    large = torch.maximum(x, y)
    ratio = torch.minimum(x, y) / large.clamp(limits.tiny, limits.max)
    return large * (ratio * ratio + 1).sqrt()


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    angle = torch.where(y == 0, y, y / x).atan()
    below, left = (t + t.reciprocal() < 0 for t in (y, x))  # The sign of a 0 counts.
    return torch.where(left, torch.where(below, angle - math.pi, angle + math.pi), angle)


def _log1p(x: Tensor) -> Tensor:
    """The second term is what 1 + x lost by rounding, which counts only where x is small."""
    small = x.clamp(-0.5, 1.0)
    return (x + 1).log() + (small - ((small + 1) - 1))


def _slice_scatter(
    x: Tensor, new: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    if step != 1 or not all(isinstance(n, int | None) for n in (x.shape[dim], start, end)):
        return NotImplemented
    start, end, _ = slice(start, end).indices(size := x.shape[dim])
    end = max(start, end)
    pieces = aten.slice(x, dim, 0, start), new.to(x.dtype), aten.slice(x, dim, end, size)
    return torch.cat([piece for piece in pieces if piece.shape[dim]] or [x], dim)


def _select_scatter(x: Tensor, new: Tensor, dim: int, index: Any) -> Any:
    return _slice_scatter(x, new.unsqueeze(dim), dim, index, None if index == -1 else index + 1)


def _transpose(x: Tensor, a: int = 0, b: int = -1) -> Tensor:
    order = list(range(x.dim()))
    if order:
        order[a], order[b] = order[b], order[a]
    return x.permute(order)


def _split(x: Tensor, sizes: Any, dim: int = 0) -> Any:
    if not isinstance(x.shape[dim], int):
        return NotImplemented
    ends = [*range(sizes, x.shape[dim], sizes), x.shape[dim]] if isinstance(sizes, int) else None
    edges = [0, *(ends or itertools.accumulate(sizes))]
    return [aten.slice(x, dim, start, end) for start, end in itertools.pairwise(edges)]


def _adaptive_average(x: Tensor, sizes: list[int]) -> Any:
    for dim, count in enumerate(sizes, -len(sizes)):
        if not isinstance(size := x.shape[dim], int):
            return NotImplemented
        spans = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        x = torch.cat([aten.slice(x, dim, *span).mean(dim, keepdim=True) for span in spans], dim)
    return x


def _overlap_add(frames: Tensor, shape: Any, dim: int, size: int, step: int) -> Tensor:
    """The end of `istft`, as a sum of shifted copies."""
    dim, hops = dim % len(shape), -(-size // step)
    pieces = F.pad(frames.movedim(dim, -2), (0, hops * step - size)).split(step, -1)
    shifted = [F.pad(piece, (0, 0, i, hops - 1 - i)) for i, piece in enumerate(pieces)]
    signal = sum(shifted[1:], shifted[0]).flatten(-2)
    return F.pad(signal, (0, shape[dim] - signal.shape[-1])).movedim(-1, dim)


def _keeping_tiny_terms(op: Any) -> Callable[..., Any]:
    """The exporter takes a number of 1e-8 or less for 0, and drops it, unless it has an axis."""

    def spelling(x: Any, other: Any, alpha: Any = 1) -> Any:
        if not (isinstance(x, Tensor) and isinstance(other, float) and 0 < abs(other) < 2e-8):
            return NotImplemented
        term = torch.full((1,), other, dtype=torch.result_type(x, other), device=x.device)
        return op(x, term, alpha=alpha).reshape(x.shape)

    return spelling


_SPELLINGS: dict[Any, Callable[..., Any]] = {
    **{op: _keeping_tiny_terms(op) for op in (aten.add.Tensor, aten.sub.Tensor)},
    aten.hypot.default: _hypot,
    aten.atan2.default: _atan2,
    aten.log1p.default: _log1p,
    aten.expm1.default: lambda x: (0.5 * x).tanh() * (x.exp() + 1),
    aten.copy.default: lambda x, new, _=False: new.to(x.device, x.dtype).expand(x.shape),
    aten.slice_scatter.default: _slice_scatter,
    aten.select_scatter.default: _select_scatter,
    aten.adaptive_avg_pool3d.default: _adaptive_average,
    aten.unfold_backward.default: _overlap_add,
    aten.transpose.int: _transpose,
    aten.t.default: _transpose,
    aten.split.Tensor: _split,
    aten.split_with_sizes.default: _split,
    aten.unbind.int: lambda x, dim=0: [x.select(dim, i) for i in range(x.shape[dim])],
}


def respell(graph: Graph) -> None:
    editor = Editor(graph)
    for node in calls(graph):
        if node.target in _SPELLINGS:
            editor.respell(node, _SPELLINGS[node.target])
    for node in calls(graph):
        kinds = node.target, getattr(node.target, "overloadpacket", None)
        if node.target is aten._assert_tensor_metadata.default:
            graph.erase_node(node)
        elif any(kind in _COPIES for kind in kinds):
            editor.respell(node, lambda x, **_: x)
        elif any(kind in _RESHAPES for kind in kinds):
            shape = node.meta["val"].shape
            if not editor.respell(node, lambda x, *_: x.reshape(shape)):  # noqa: B023
                node.target = aten.reshape.default if node.target in _RESHAPES else node.target
