"""Real forms of the ops that only make, move or convert values."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from cplx_kernels._graph.lower.parts import Parts
from cplx_kernels._graph.lower.table import rule

aten, prims = torch.ops.aten, torch.ops.prims


def _on_each_part(op: Any, promoted: tuple[int, ...] = ()) -> None:
    @rule(op, promoted=promoted)
    def apply(*arguments: Any, **options: Any) -> Any:
        re = op(*tree_map_only(Parts, lambda z: z.re, arguments), **options)
        im = op(*tree_map_only(Parts, lambda z: z.im, arguments), **options)
        return Parts(re, im) if isinstance(re, Tensor) else list(map(Parts, re, im))


_MOVES = """
    alias clone detach diagonal diagonal_backward diagonal_scatter embedding expand flip gather
    index index_select permute repeat roll select select_backward slice slice_backward split
    split_with_sizes squeeze t transpose tril triu unbind unfold unfold_backward unsqueeze
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d _unsafe_index
"""
for _name in _MOVES.split():
    _on_each_part(getattr(aten, _name))
_on_each_part(prims.rev)
_op: Any
for _op in (aten.cat, aten.stack):
    _on_each_part(_op, promoted=(0,))
for _op in (aten.copy.default, aten.select_scatter, aten.slice_scatter):
    _on_each_part(_op, promoted=(0, 1))
for _op in (aten.index_put, aten._unsafe_index_put):
    _on_each_part(_op, promoted=(0, 2))
for _op in (aten.index_copy, aten.scatter.src, aten.scatter_add):
    _on_each_part(_op, promoted=(0, 3))


@rule(aten.view.default, aten._unsafe_view)
def view(z: Parts, shape: Any) -> Parts:
    return z.map(torch.reshape, shape)  # The parts need not have the strides of the whole.


@rule(aten._neg_view)
def neg_view(z: Any) -> Any:
    return z.map(torch.neg) if isinstance(z, Parts) else -z


@rule(aten.constant_pad_nd)
def constant_pad(z: Parts, padding: Any, value: Any = 0) -> Parts:
    pad = aten.constant_pad_nd
    return Parts(pad(z.re, padding, value.real), pad(z.im, padding, value.imag))


@rule(aten._to_copy, prims.convert_element_type, promoted=(0,))
def convert(z: Parts, dtype: torch.dtype | None = None, **options: Any) -> Any:
    if dtype == torch.bool or options.get("device") not in (None, z.re.device):
        return NotImplemented
    return z if dtype is None or dtype.is_complex else z.re


def _filled(size: Any, value: Any, dtype: torch.dtype, device: Any) -> Any:
    if not isinstance(value, int | float | complex):
        return NotImplemented
    if not dtype.is_complex:
        return torch.full(size, value, dtype=dtype, device=device)
    options: Any = {"dtype": dtype.to_real(), "device": device}
    return Parts(torch.full(size, value.real, **options), torch.full(size, value.imag, **options))


@rule(aten.full.default)
def full(size: Any, value: Any, *, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    return _filled(size, value, dtype or torch.get_default_dtype().to_complex(), device)


@rule(aten.new_full)
def new_full(like: Any, size: Any, value: Any, *, dtype: Any = None, **options: Any) -> Any:
    part = like.re if isinstance(like, Parts) else like
    return _filled(
        size, value, dtype or part.dtype.to_complex(), options.get("device") or part.device
    )


@rule(aten.full_like, aten.fill.Scalar)
def full_like(like: Any, value: Any, **options: Any) -> Any:
    return new_full(like, (like.re if isinstance(like, Parts) else like).shape, value, **options)


rule(aten.scalar_tensor)(lambda value, **options: full((), value, **options))
rule(aten.zeros.default)(lambda size, **options: full(size, 0, **options))
rule(aten.ones.default)(lambda size, **options: full(size, 1, **options))
rule(aten.new_zeros)(lambda like, size, **options: new_full(like, size, 0, **options))
rule(aten.new_ones)(lambda like, size, **options: new_full(like, size, 1, **options))
rule(aten.zeros_like, aten.zero)(lambda like, **options: full_like(like, 0, **options))
rule(aten.ones_like)(lambda like, **options: full_like(like, 1, **options))
