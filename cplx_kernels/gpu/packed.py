"""Launcher of the packed route: pack panels of both operands, then multiply them."""

import itertools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from cplx_kernels.gpu import direct, tiles
from cplx_kernels.gpu.kernels.formulas import formula
from cplx_kernels.gpu.kernels.pack import PADDING, pack_operand
from cplx_kernels.gpu.kernels.packed import STRIP_COLUMNS, packed_product
from cplx_kernels.gpu.launch import cdiv, current_chip
from cplx_kernels.gpu.problem import Operand, Output, sizes
from cplx_kernels.gpu.tiles import Form, Plan, Tile

#: What recomputes the tiles for which fp16 had too little range.
_WIDE_RANGE = {"3xfp16": "3xtf32", "fp16": "tf32"}


class _Panel(NamedTuple):
    source: Operand
    #: A real matrix, K-major. A row holds its high pieces and then, in 3xfp16, its low pieces.
    packed: Tensor
    #: For each row of the source, its scale and what the range check needs. bfloat16 has none.
    notes: Tensor | None
    blocks: int

    def argument(self, rows: int, tile: Tile) -> Any:
        if tile.tma:
            return TensorDescriptor.from_tensor(self.packed, [rows, tile.depth])
        return self.packed


def _pack(
    operand: Operand, signs: tuple[float, float], parts: int, form: Form, plan: Plan
) -> _Panel:
    values = operand.values
    groups, rows, _, k = sizes(operand, operand)
    span = direct.slice_length(k, plan.slices)
    blocks = cdiv(min(span, k) * form.depth, PADDING.value)
    batches = plan.slices * groups
    scaled = plan.scheme in _WIDE_RANGE
    packed = values.new_empty(
        (batches * rows * parts, blocks * PADDING.value * (2 if plan.scheme == "3xfp16" else 1)),
        dtype=torch.float16 if scaled else torch.bfloat16,
    )
    notes = values.new_empty((batches * rows, 3), dtype=torch.float32) if scaled else None
    strides, transposed = operand.layout()
    tile = tiles.PACK_TRANSPOSED if transposed else tiles.PACK
    pack_operand(
        batches * cdiv(rows, tile.rows),
        (values, packed, notes),
        (groups, rows, k, span, blocks, *strides, *signs),
        (parts, form.depth, transposed, tile.rows, tile.terms, plan.scheme),
        tile.warps,
    )
    return _Panel(operand, packed, notes, blocks)


def _multiply(x: _Panel, w: _Panel, out: Output, form: Form, plan: Plan) -> None:
    groups, m, n, _ = sizes(x.source, w.source)
    tile = plan.tile
    batches, strip = plan.slices * groups, tile._replace(columns=STRIP_COLUMNS.value)
    redo = None
    if x.notes is not None:
        redo = x.notes.new_empty(batches * strip.needed(m, n, form), dtype=torch.int32)
    operands = (x.argument(tile.rows, tile), w.argument(tile.columns, tile))
    packed_product(
        batches * tile.needed(m, n, form),
        (*operands, x.notes, w.notes, redo, *out.pointers()),
        (m, n, x.blocks, *out.scalars()),
        (
            *form[:2],
            *tile[:3],
            tile.tma,
            plan.scheme,
            tiles.chains(current_chip()),
            formula(out.activation),
        ),
        tile.warps,
        tile.stages,
    )
    if redo is not None:
        again = Plan(_WIDE_RANGE[plan.scheme], tiles.for_operands(tiles.MEDIUM, form), plan.slices)
        direct.multiply(x.source, w.source, out, form, again, redo, strip[:2])


def _pack_x(x: Operand, form: Form, plan: Plan) -> _Panel:
    # Where both operands are complex, x stays as it is and w carries both conjugations.
    return _pack(x, (x.sign, -x.sign), form.x_rows, form, plan)


def _pack_w(w: Operand, x_sign: float, form: Form, plan: Plan) -> _Panel:
    return _pack(w, (w.sign, x_sign), form.w_rows, form, plan)


def _steps(size: int, most: int) -> list[slice]:
    """Cut an axis into nearly equal parts, of at most `most` each."""
    step = cdiv(size, cdiv(size, max(most, 1)))
    if 256 * cdiv(step, 256) <= most:
        step = 256 * cdiv(step, 256)  # whole tiles
    return [slice(start, start + step) for start in range(0, size, step)]


def _in_rounds(
    x: Operand, w: Operand, out: Output, form: Form, plan: Plan, rounds: list[slice]
) -> None:
    """Split K. Slot 0 of the partial sums carries the total from one round to the next."""
    carried = int(len(rounds) > 1)
    partial = direct.partial_sums(plan.slices + carried, *sizes(x, w)[:3], form, out.y)
    everything = slice(None)
    for terms in rounds:
        _multiply(
            _pack_x(x.cut(everything, everything, terms), form, plan),
            _pack_w(w.cut(everything, everything, terms), x.sign, form, plan),
            direct.unfinished(partial[carried:]),
            form,
            plan,
        )
        direct.finish(
            partial[carried:] if terms is rounds[0] else partial,
            out if terms is rounds[-1] else direct.unfinished(partial[:1]),
        )


def run(
    x: Operand, w: Operand, out: Output, form: Form, plan: Plan, panel: int = tiles.PANEL
) -> None:
    """Multiply, with at most `panel` elements of each operand packed at any time."""
    groups, m, n, k = sizes(x, w)
    if plan.slices == 1 and groups * max(m, n) * k <= panel:
        _multiply(_pack_x(x, form, plan), _pack_w(w, x.sign, form, plan), out, form, plan)
        return
    # K is cut last, since that costs a pass over the output for each round.
    depth = min(k, max(panel // max(m, n), math.isqrt(2 * panel)))
    rounds, most = _steps(k, depth), panel // depth
    whole = plan.slices == 1 and len(rounds) == 1
    everything = slice(None)
    for some, columns in itertools.product(_steps(groups, most // max(m, n)), _steps(n, most)):
        w_part = w.cut(some, columns, everything)
        w_panel = _pack_w(w_part, x.sign, form, plan) if whole else None
        for rows in _steps(m, most):
            x_part, out_part = x.cut(some, rows, everything), out.cut(some, rows, columns)
            if w_panel is None:
                _in_rounds(x_part, w_part, out_part, form, plan, rounds)
            else:
                _multiply(_pack_x(x_part, form, plan), w_panel, out_part, form, plan)
        del w_panel  # before the next one is allocated
