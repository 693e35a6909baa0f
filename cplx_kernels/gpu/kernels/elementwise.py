"""An activation on its own, and its derivative with the gradients of the bias and parameter."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels.epilogue import coefficients
from cplx_kernels.gpu.kernels.memory import load_block, load_parts, store_block, within


@triton.jit
def _indices(first: tl.tensor, end: tl.tensor, SIZE: tl.constexpr, AXIS: tl.constexpr) -> tl.tuple:
    """SIZE indices from `first` along one axis of a block, and which of them are below `end`."""
    indices = first + tl.arange(0, SIZE).to(tl.int64)
    return tl.expand_dims(indices, 1 - AXIS), tl.expand_dims(within(end - first, SIZE), 1 - AXIS)


# fmt: off
@Kernel
def activate(
    source: tl.tensor, y: tl.tensor, z: tl.tensor, bias: tl.tensor, parameter: tl.tensor,
    m: tl.int64, n: tl.int64,
    source_group: tl.int64, source_row: tl.int64, source_column: tl.int64,
    y_group: tl.int64, y_row: tl.int64, y_column: tl.int64,
    bias_group: tl.int64, bias_column: tl.int64,
    parameter_group: tl.int64, parameter_column: tl.int64, c0: tl.float32, c1: tl.float32,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, ROW_AXIS: tl.constexpr, ACTIVATION: tl.constexpr,
) -> None:
    # fmt: on
    """One block of z = source + bias and y = act(z). `source` may be y or z itself.

    Neighbouring threads run along a block's last axis, so `ROW_AXIS` is 1 if rows are dense.
    """
    down, across = tl.cdiv(m, ROWS), tl.cdiv(n, COLUMNS)
    program = tl.program_id(0).to(tl.int64)
    group = program // (down * across)
    rows, row_mask = _indices(program // across % down * ROWS, m, ROWS, ROW_AXIS)
    columns, column_mask = _indices(program % across * COLUMNS, n, COLUMNS, 1 - ROW_AXIS)
    mask = row_mask & column_mask
    source += group * source_group + rows * source_row + columns * source_column
    re, im = load_block(source, mask)
    if bias is not None:
        bias += group * bias_group + columns * bias_column
        bias_re, bias_im = load_parts(bias, column_mask)
        re, im = re + bias_re, im + bias_im
    c = coefficients(
        parameter, group * parameter_group + columns * parameter_column, column_mask, c0, c1
    )
    offsets = group * y_group + rows * y_row + columns * y_column
    if z is not None:
        store_block(z + offsets, re, im, mask)
    re, im = ACTIVATION((re, im), c)
    store_block(y + offsets, re, im, mask)


# fmt: off
@Kernel
def pull_back(
    grad: tl.tensor, saved: tl.tensor, parameter: tl.tensor,
    dz: tl.tensor, dbias: tl.tensor, dparameter: tl.tensor,
    groups: tl.int64, m: tl.int64, n: tl.int64, span: tl.int64,
    grad_group: tl.int64, grad_row: tl.int64, grad_column: tl.int64,
    saved_group: tl.int64, saved_row: tl.int64, saved_column: tl.int64,
    dz_group: tl.int64, dz_row: tl.int64, dz_column: tl.int64,
    parameter_group: tl.int64, parameter_column: tl.int64, c0: tl.float32, c1: tl.float32,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, ROW_AXIS: tl.constexpr, DERIVATIVE: tl.constexpr,
) -> None:
    # fmt: on
    """One chunk of `span` rows of a strip of columns. The sums are (chunks, groups, n)."""
    across = tl.cdiv(n, COLUMNS)
    program = tl.program_id(0).to(tl.int64)
    batch = program // across
    group, first = batch % groups, batch // groups * span
    columns, column_mask = _indices(program % across * COLUMNS, n, COLUMNS, 1 - ROW_AXIS)
    grad += group * grad_group + columns * grad_column
    saved += group * saved_group + columns * saved_column
    dz += group * dz_group + columns * dz_column
    c = coefficients(
        parameter, group * parameter_group + columns * parameter_column, column_mask, c0, c1
    )

    sum_re = tl.zeros((COLUMNS, ROWS) if ROW_AXIS else (ROWS, COLUMNS), tl.float32)
    sum_im, sum_c0, sum_c1 = sum_re, sum_re, sum_re
    for row in range(first, tl.minimum(first + span, m), ROWS):
        rows, row_mask = _indices(row, m, ROWS, ROW_AXIS)
        mask = row_mask & column_mask
        g = load_block(grad + rows * grad_row, mask)
        d = DERIVATIVE(load_block(saved + rows * saved_row, mask), g, c)
        store_block(dz + rows * dz_row, d[0], d[1], mask)
        sum_re += d[0]
        sum_im += d[1]
        if dparameter is not None:
            sum_c0 += d[2]
            sum_c1 += d[len(d) - 1]  # stored only if the parameter is complex

    if dbias is not None:
        _store_sums(dbias + batch * n + columns, sum_re, sum_im, column_mask, ROW_AXIS)
    if dparameter is not None:
        _store_sums(dparameter + batch * n + columns, sum_c0, sum_c1, column_mask, ROW_AXIS)


@triton.jit
def _store_sums(
    pointers: tl.tensor, re: tl.tensor, im: tl.tensor, mask: tl.tensor, AXIS: tl.constexpr
) -> None:
    store_block(pointers, tl.sum(re, AXIS, keep_dims=True), tl.sum(im, AXIS, keep_dims=True), mask)
