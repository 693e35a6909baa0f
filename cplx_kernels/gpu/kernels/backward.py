"""An activation's derivative, with the gradients of the bias and of modReLU's parameter."""

import triton.language as tl

from cplx_kernels.gpu.kernels.activations import activate_backward
from cplx_kernels.gpu.kernels.operands import load_block, store_parts, within
from cplx_kernels.gpu.launch import Kernel


# fmt: off
@Kernel
def pull_back(
    grad: tl.tensor, saved: tl.tensor, parameter: tl.tensor,
    dz: tl.tensor, dbias: tl.tensor, dparameter: tl.tensor,
    groups: tl.int64, m: tl.int64, n: tl.int64, span: tl.int64,
    grad_group: tl.int64, grad_row: tl.int64, grad_column: tl.int64,
    saved_group: tl.int64, saved_row: tl.int64, saved_column: tl.int64,
    parameter_group: tl.int64, parameter_column: tl.int64, dz_group: tl.int64, dz_row: tl.int64,
    c0: tl.float32, c1: tl.float32,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, ACTIVATION: tl.constexpr,
) -> None:
    # fmt: on
    """One chunk of `span` rows of a strip of columns. The sums are (chunks, groups, n)."""
    across = tl.cdiv(n, COLUMNS)
    program = tl.program_id(0).to(tl.int64)
    batch, column = program // across, program % across * COLUMNS
    group, first = batch % groups, batch // groups * span
    columns = (column + tl.arange(0, COLUMNS))[None, :]
    column_mask = within(n - column, COLUMNS)[None, :]
    grad += group * grad_group + columns * grad_column
    saved += group * saved_group + columns * saved_column
    dz += group * dz_group + columns
    if parameter is not None:
        parameter += group * parameter_group
        c0 = tl.load(parameter + columns * parameter_column, column_mask, other=0.0)

    sum_re = tl.zeros((ROWS, COLUMNS), tl.float32)
    sum_im, sum_parameter = sum_re, sum_re
    for row in range(first, tl.minimum(first + span, m), ROWS):
        rows = (row + tl.arange(0, ROWS).to(tl.int64))[:, None]
        mask = within(m - row, ROWS)[:, None] & column_mask
        g_re, g_im = load_block(grad + rows * grad_row, mask)
        re, im = load_block(saved + rows * saved_row, mask)
        re, im, d_parameter = activate_backward(re, im, g_re, g_im, c0, c1, ACTIVATION)
        store_parts(dz + rows * dz_row, re, im, mask)
        # Padding has zero gradient, and every derivative is finite at 0.
        sum_re += re
        sum_im += im
        sum_parameter += d_parameter

    if dbias is not None:
        total_re, total_im = tl.sum(sum_re, 0)[None, :], tl.sum(sum_im, 0)[None, :]
        store_parts(dbias + batch * n + columns, total_re, total_im, column_mask)
    if dparameter is not None:
        tl.store(dparameter + batch * n + columns, tl.sum(sum_parameter, 0)[None, :], column_mask)
