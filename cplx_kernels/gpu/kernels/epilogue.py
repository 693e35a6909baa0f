"""What every product ends with: bias, activation and the store."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels.memory import load_parts, store_parts, within


@triton.jit
def coefficients(
    parameter: tl.tensor, offsets: tl.tensor, mask: tl.tensor, c0: tl.tensor, c1: tl.tensor
) -> tl.tuple:
    """An activation's two coefficients: the parts of its parameter, or else its constants."""
    if parameter is not None:
        c0, c1 = load_parts(parameter + offsets, mask)
    return c0, c1


# fmt: off
@triton.jit
def finish_tile(
    re: tl.tensor, im: tl.tensor,
    group: tl.tensor, row: tl.tensor, column: tl.tensor, m: tl.tensor, n: tl.tensor,
    y: tl.tensor, z: tl.tensor, bias: tl.tensor, parameter: tl.tensor,
    y_group: tl.tensor, y_row: tl.tensor, bias_group: tl.tensor, bias_column: tl.tensor,
    parameter_group: tl.tensor, parameter_column: tl.tensor, c0: tl.tensor, c1: tl.tensor,
    ACTIVATION: tl.constexpr,
) -> None:
    # fmt: on
    ROWS: tl.constexpr = re.shape[0]
    COLUMNS: tl.constexpr = re.shape[1]
    rows, columns = row + tl.arange(0, ROWS), column + tl.arange(0, COLUMNS)
    column_mask = within(n - column, COLUMNS)
    if bias is not None:
        bias += group * bias_group
        bias_re, bias_im = load_parts(bias + columns * bias_column, column_mask)
        re += bias_re[None, :]
        im += bias_im[None, :]
    places = (group * parameter_group + columns * parameter_column)[None, :]
    c = coefficients(parameter, places, column_mask[None, :], c0, c1)
    offsets = group * y_group + rows[:, None] * y_row + columns[None, :]
    mask = within(m - row, ROWS)[:, None] & column_mask[None, :]
    if z is not None:
        store_parts(z + offsets, re, im, mask)
    re, im = ACTIVATION((re, im), c)
    store_parts(y + offsets, re, im, mask)


# fmt: off
@Kernel
def sum_slices(
    partial: tl.tensor, y: tl.tensor, z: tl.tensor, bias: tl.tensor, parameter: tl.tensor,
    slices: tl.int32, groups: tl.int64, m: tl.int64, n: tl.int64,
    y_group: tl.int64, y_row: tl.int64, bias_group: tl.int64, bias_column: tl.int64,
    parameter_group: tl.int64, parameter_column: tl.int64, c0: tl.float32, c1: tl.float32,
    SLICES: tl.constexpr, COLUMNS: tl.constexpr, ACTIVATION: tl.constexpr,
) -> None:
    # fmt: on
    """Finish part of one row from contiguous partial sums (slices, groups, m, n)."""
    across = tl.cdiv(n, COLUMNS)
    program = tl.program_id(0).to(tl.int64)
    line, column = program // across, program % across * COLUMNS
    partial += line * n + column + tl.arange(0, COLUMNS)[None, :]
    column_mask = within(n - column, COLUMNS)[None, :]
    total_re = tl.zeros((SLICES, COLUMNS), tl.float32)
    total_im = total_re
    for first in range(0, slices, SLICES):
        index = (first + tl.arange(0, SLICES))[:, None]
        offsets = index.to(tl.int64) * groups * m * n
        re, im = load_parts(partial + offsets, (index < slices) & column_mask)
        total_re += re
        total_im += im
    finish_tile(
        tl.sum(total_re, 0)[None, :], tl.sum(total_im, 0)[None, :],
        line // m, line % m, column, m, n, y, z, bias, parameter, y_group, y_row,
        bias_group, bias_column, parameter_group, parameter_column, c0, c1, ACTIVATION,
    )  # fmt: skip
