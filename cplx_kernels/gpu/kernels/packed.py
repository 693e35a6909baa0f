"""The product of packed operands: a real GEMM that feeds tensor cores from shared memory."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.epilogue import finish_tile
from cplx_kernels.gpu.kernels.operands import locate_tile, parts_of, within
from cplx_kernels.gpu.kernels.pack import PADDING
from cplx_kernels.gpu.kernels.pieces import add_cross_terms, three_dots
from cplx_kernels.gpu.launch import Kernel

#: Real columns that the epilogue takes at a time.
STRIP_COLUMNS = tl.constexpr(64)


# fmt: off
@triton.jit
def _fetch(
    packed: tl.tensor, line: tl.tensor, end: tl.tensor, width: tl.tensor, place: tl.tensor,
    LINES: tl.constexpr, PLACES: tl.constexpr, TMA: tl.constexpr,
) -> tl.tensor:
    # fmt: on
    """A block of a packed matrix. Lines from `end` on hold anything: their sums are not stored."""
    if TMA:
        block = packed.load([line.to(tl.int32), place])
    else:
        lines = tl.minimum(line + tl.arange(0, LINES), end - 1)
        block = tl.load(packed + lines[:, None] * width + (place + tl.arange(0, PLACES))[None, :])
    return block


@triton.jit
def _read_notes(notes: tl.tensor, row: tl.tensor, left: tl.tensor, ROWS: tl.constexpr) -> tl.tuple:
    notes += (row + tl.arange(0, ROWS)) * 3
    mask = within(left, ROWS)
    return tl.load(notes, mask, 0.0), tl.load(notes + 1, mask, 0.0), tl.load(notes + 2, mask, 0.0)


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
    packed_x: tl.tensor, packed_w: tl.tensor,
    x_notes: tl.tensor, w_notes: tl.tensor, redo: tl.tensor,
    y: tl.tensor, z: tl.tensor, bias: tl.tensor, parameter: tl.tensor,
    m: tl.int64, n: tl.int64, blocks: tl.int32,
    y_group: tl.int64, y_row: tl.int64, bias_group: tl.int64, bias_column: tl.int64,
    parameter_group: tl.int64, parameter_column: tl.int64, c0: tl.float32, c1: tl.float32,
    X_ROWS: tl.constexpr, W_ROWS: tl.constexpr,
    TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr, TILE_DEPTH: tl.constexpr,
    TMA: tl.constexpr, SCHEME: tl.constexpr, CHAIN: tl.constexpr, ACTIVATION: tl.constexpr,
) -> None:
    # fmt: on
    """One tile of act(x w^T + bias), with a flag in `redo` for each strip that fp16 may spoil."""
    ROWS: tl.constexpr = TILE_ROWS // X_ROWS
    COLUMNS: tl.constexpr = TILE_COLUMNS // W_ROWS
    batch, row, column = locate_tile(m, n, ROWS, COLUMNS)
    x_line, x_end = (batch * m + row) * X_ROWS, (batch + 1) * m * X_ROWS
    w_line, w_end = (batch * n + column) * W_ROWS, (batch + 1) * n * W_ROWS
    depth = blocks * PADDING
    width = 2 * depth if SCHEME == "3xfp16" else depth

    total = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
    cross, other_cross = total, total
    for place in range(0, depth, TILE_DEPTH):
        a = _fetch(packed_x, x_line, x_end, width, place, TILE_ROWS, TILE_DEPTH, TMA)
        b = _fetch(packed_w, w_line, w_end, width, place, TILE_COLUMNS, TILE_DEPTH, TMA)
        if SCHEME == "3xfp16":
            low = depth + place
            a_low = _fetch(packed_x, x_line, x_end, width, low, TILE_ROWS, TILE_DEPTH, TMA)
            b_low = _fetch(packed_w, w_line, w_end, width, low, TILE_COLUMNS, TILE_DEPTH, TMA)
            total, cross, other_cross = three_dots(
                a, a_low, tl.trans(b), tl.trans(b_low), total, cross, other_cross, CHAIN
            )
        else:
            total = tl.dot(a, tl.trans(b), total)
    if SCHEME == "3xfp16":
        total = add_cross_terms(total, cross if CHAIN else cross + other_cross)

    # Strip by strip, or a long activation would run out of registers.
    strips = _strips(total)
    STRIP: tl.constexpr = COLUMNS // len(strips)
    if redo is not None:
        x_root, x_mass, x_wide = _read_notes(x_notes, batch * m + row, m - row, ROWS)
        redo += (batch * tl.cdiv(m, ROWS) + row // ROWS) * tl.cdiv(n, STRIP) + tl.arange(0, 1)
    for first in tl.range(column, tl.minimum(column + COLUMNS, n), STRIP, num_stages=1):
        re, im = parts_of(strips[0], X_ROWS, W_ROWS)
        strips = strips[1:] + strips[:1]
        if redo is not None:
            w_root, w_mass, w_wide = _read_notes(w_notes, batch * n + first, n - first, STRIP)
            # In 3xfp16, values below the normal range cost an output at most 2^-35 of this
            # exposure. That is under 2^-20 of each part (2^-10 in fp16), or the strip is redone.
            exposure = x_wide[:, None] * w_mass[None, :] + x_mass[:, None] * w_wide[None, :]
            doubtful = tl.minimum(tl.abs(re), tl.abs(im)) * 32768.0 < exposure
            # keep_dims, since Triton 3.6 crashes for sm_100 on a reduction of rank one here.
            flag = tl.max(tl.max(doubtful.to(tl.int32), 0, keep_dims=True), 1)
            tl.store(redo + first // STRIP, flag)
            root = x_root[:, None] * w_root[None, :]
            re, im = re * root * root, im * root * root
        finish_tile(
            re, im, batch, row, first, m, n, y, z, bias, parameter, y_group, y_row,
            bias_group, bias_column, parameter_group, parameter_column, c0, c1, ACTIVATION,
        )  # fmt: skip
