"""The product of packed operands: a real GEMM that feeds tensor cores from shared memory."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels import fp16_range
from cplx_kernels.gpu.kernels.epilogue import finish_tile
from cplx_kernels.gpu.kernels.operands import locate_tile, parts_of
from cplx_kernels.gpu.kernels.pack import PADDING, fetch
from cplx_kernels.gpu.kernels.pieces import add_pieces, whole_sum

#: Real columns that the epilogue takes at a time.
STRIP_COLUMNS = tl.constexpr(64)


@triton.jit
def _halves(sums: tl.tensor) -> tl.tuple:
    return tl.split(tl.permute(tl.reshape(sums, (sums.shape[0], 2, sums.shape[1] // 2)), (0, 2, 1)))


@triton.jit
def _strips(sums: tl.tensor) -> tl.tuple:
    """A tile of one, two or four strips, as those strips."""
    if sums.shape[1] == STRIP_COLUMNS:
        strips = (sums,)
    elif sums.shape[1] == 2 * STRIP_COLUMNS:
        strips = _halves(sums)
    else:
        left, right = _halves(sums)
        strips = _halves(left) + _halves(right)
    return strips


# fmt: off
@Kernel
def packed_product(
    packed_x: tl.tensor, x_notes: tl.tensor, packed_w: tl.tensor, w_notes: tl.tensor,
    redo: tl.tensor, m: tl.int64, n: tl.int64, blocks: tl.int32,
    y: tl.tensor, y_group: tl.int64, y_row: tl.int64, z: tl.tensor,
    bias: tl.tensor, bias_group: tl.int64, bias_column: tl.int64,
    parameter: tl.tensor, parameter_group: tl.int64, parameter_column: tl.int64,
    c0: tl.float32, c1: tl.float32, ACTIVATION: tl.constexpr,
    X_ROWS: tl.constexpr, W_ROWS: tl.constexpr,
    TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr, TILE_DEPTH: tl.constexpr,
    TMA: tl.constexpr, SCHEME: tl.constexpr, CHAIN: tl.constexpr,
) -> None:
    # fmt: on
    """One tile of act(x w^T + bias), with a flag in `redo` for each strip that fp16 may spoil."""
    ROWS: tl.constexpr = TILE_ROWS // X_ROWS
    COLUMNS: tl.constexpr = TILE_COLUMNS // W_ROWS
    batch, row, column = locate_tile(tl.program_id(0), m, n, ROWS, COLUMNS, 8)
    depth = blocks * PADDING
    total = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
    sums = total, total, total
    for place in range(0, depth, TILE_DEPTH):
        a = fetch(packed_x, batch, row, m, depth, place, X_ROWS, TILE_ROWS, TILE_DEPTH, TMA, SCHEME)
        b = fetch(
            packed_w, batch, column, n, depth, place, W_ROWS, TILE_COLUMNS, TILE_DEPTH, TMA, SCHEME
        )
        sums = add_pieces(sums, a, b, SCHEME, CHAIN)

    # Strip by strip, or a long activation would run out of registers.
    strips = _strips(whole_sum(sums, SCHEME, CHAIN))
    STRIP: tl.constexpr = COLUMNS // len(strips)
    if redo is not None:
        x_rows = fp16_range.read_notes(x_notes, batch * m + row, m - row, ROWS)
        redo += (batch * tl.cdiv(m, ROWS) + row // ROWS) * tl.cdiv(n, STRIP) + tl.arange(0, 1)
    for first in tl.range(column, tl.minimum(column + COLUMNS, n), STRIP, num_stages=1):
        re, im = parts_of(strips[0], 1.0, 1.0, X_ROWS, W_ROWS)
        strips = strips[1:] + strips[:1]
        if redo is not None:
            w_rows = fp16_range.read_notes(w_notes, batch * n + first, n - first, STRIP)
            re, im, flag = fp16_range.unscale(re, im, x_rows, w_rows)
            tl.store(redo + first // STRIP, flag)
        finish_tile(
            re, im, batch, row, first, m, n, y, z, bias, parameter, y_group, y_row,
            bias_group, bias_column, parameter_group, parameter_column, c0, c1, ACTIVATION,
        )  # fmt: skip
