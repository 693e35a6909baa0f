"""Launchers of the kernel that reads operands where they lie, and of the sum over K slices."""

import torch
from torch import Tensor

from cplx_kernels.gpu import tiles
from cplx_kernels.gpu.kernels.direct import direct_product
from cplx_kernels.gpu.kernels.epilogue import sum_slices
from cplx_kernels.gpu.kernels.formulas import formula
from cplx_kernels.gpu.launch import cdiv, current_chip
from cplx_kernels.gpu.problem import Operand, Output, sizes
from cplx_kernels.gpu.tiles import Form, Plan

_SLICES_AT_ONCE, _COLUMNS = 16, 64


def slice_length(k: int, slices: int) -> int:
    return 64 * cdiv(k, 64 * slices)


def multiply(
    x: Operand,
    w: Operand,
    out: Output,
    form: Form,
    plan: Plan,
    redo: Tensor | None = None,
    redo_tile: tuple[int, int] = (1, 1),
) -> None:
    """One launch. Slice s of group g goes to the output's group s * groups + g.

    `redo` has a flag for each tile of `redo_tile` real rows and columns; only those flagged run.
    """
    groups, m, n, k = sizes(x, w)
    x_strides, x_transposed = x.layout()
    w_strides, w_transposed = w.layout()
    tile = plan.tile
    span = slice_length(k, plan.slices)
    direct_product(
        plan.slices * groups * tile.needed(m, n, form),
        (x.values, w.values, redo, *out.pointers()),
        (groups, m, n, k, span, *x_strides, x.sign, *w_strides, w.sign, *out.scalars()),
        (
            *form,
            x_transposed,
            w_transposed,
            *tile[:3],
            *redo_tile,
            plan.scheme,
            tiles.chains(current_chip()),
            formula(out.activation),
        ),
        tile.warps,
        tile.stages,
    )


def partial_sums(slots: int, groups: int, m: int, n: int, form: Form, like: Tensor) -> Tensor:
    dtype = torch.complex64 if form.x_rows * form.w_rows == 2 else torch.float32
    return like.new_empty((slots, groups, m, n), dtype=dtype)


def unfinished(partial: Tensor) -> Output:
    """The output that stores plain sums, slice by slice."""
    return Output(partial.flatten(0, 1), activation="identity" if partial.is_complex() else "real")


def finish(partial: Tensor, out: Output) -> None:
    """Add up the slices in a fixed order, then apply the bias and the activation."""
    slots, groups, m, n = partial.shape
    sum_slices(
        groups * m * cdiv(n, _COLUMNS),
        (partial, *out.pointers()),
        (slots, groups, m, n, *out.scalars()),
        (_SLICES_AT_ONCE, _COLUMNS, formula(out.activation)),
        warps=2,
    )


def run(x: Operand, w: Operand, out: Output, form: Form, plan: Plan) -> None:
    if plan.slices == 1:
        multiply(x, w, out, form, plan)
        return
    partial = partial_sums(plan.slices, *sizes(x, w)[:3], form, out.y)
    multiply(x, w, unfinished(partial), form, plan)
    finish(partial, out)
