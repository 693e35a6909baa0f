"""The product that reads x where it lies and splits it in registers. w may have been packed."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels.epilogue import finish_tile
from cplx_kernels.gpu.kernels.operands import (
    augment,
    load_tile,
    load_unexpanded,
    locate_tile,
    parts_of,
)
from cplx_kernels.gpu.kernels.pack import PADDING, fetch
from cplx_kernels.gpu.kernels.pieces import split_and_add, tf32_pieces, whole_sum

_FLAGS_AT_ONCE = tl.constexpr(128)


@triton.jit
def _turns(redo: tl.tensor, tiles: tl.tensor) -> tl.tensor:
    """How many of this program's tiles to look at. Mostly none is flagged, which one read shows."""
    step, last = tl.num_programs(0), 0
    for first in range(0, tl.cdiv(tiles, step), _FLAGS_AT_ONCE):
        turns = first + tl.arange(0, _FLAGS_AT_ONCE)
        indices = tl.program_id(0) + turns * step
        flags = tl.load(redo + indices, indices < tiles, other=0)
        last = tl.maximum(last, tl.max(tl.where(flags != 0, turns + 1, 0)))
    return last


# fmt: off
@Kernel
def direct_product(
    x: tl.tensor, x_group: tl.int64, x_row: tl.int64, x_term: tl.int64, x_sign: tl.float32,
    w: tl.tensor, w_group: tl.int64, w_row: tl.int64, w_term: tl.int64, w_sign: tl.float32,
    packed_w: tl.tensor, blocks: tl.int32, redo: tl.tensor, tiles: tl.int32,
    groups: tl.int64, m: tl.int64, n: tl.int64, k: tl.int64, span: tl.int64,
    y: tl.tensor, y_group: tl.int64, y_row: tl.int64, z: tl.tensor,
    bias: tl.tensor, bias_group: tl.int64, bias_column: tl.int64,
    parameter: tl.tensor, parameter_group: tl.int64, parameter_column: tl.int64,
    c0: tl.float32, c1: tl.float32, ACTIVATION: tl.constexpr,
    X_ROWS: tl.constexpr, W_ROWS: tl.constexpr, DEPTH: tl.constexpr,
    X_TRANSPOSED: tl.constexpr, W_TRANSPOSED: tl.constexpr,
    TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr, TILE_DEPTH: tl.constexpr,
    SCHEME: tl.constexpr, CHAIN: tl.constexpr,
) -> None:
    # fmt: on
    """One tile of act(x w^T + bias), over one slice of K that is `span` terms long.

    With `redo`, which has a flag for each tile, a few programs share out those that are flagged.
    """
    ROWS: tl.constexpr = TILE_ROWS // X_ROWS
    COLUMNS: tl.constexpr = TILE_COLUMNS // W_ROWS
    TERMS: tl.constexpr = TILE_DEPTH // DEPTH
    turns = 1
    if redo is not None:
        turns = _turns(redo, tiles)
    for turn in tl.range(0, turns, num_stages=1, disable_licm=True):
        index, wanted = tl.program_id(0) + turn * tl.num_programs(0), True
        if redo is not None:
            wanted = tl.load(redo + index) != 0
        if wanted:
            batch, row, column = locate_tile(index, m, n, ROWS, COLUMNS, 8 if redo is None else 1)
            group, first = batch % groups, batch // groups * span
            length = tl.minimum(span, k - first).to(tl.int32)
            total = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
            sums = total, total, total
            # An empty slice still takes one masked block: ptxas runs the dots of a loop that may be
            # skipped one at a time.
            for done in range(0, tl.maximum(length, 1), TERMS):
                term, left = first + done, length - done
                a = load_unexpanded(
                    x + (group * x_group + row * x_row + term * x_term), x_row, x_term,
                    m - row, left, ROWS, TERMS, X_ROWS, DEPTH, X_TRANSPOSED,
                )  # fmt: skip
                if packed_w is not None:
                    b = fetch(
                        packed_w, batch, column, n, blocks * PADDING, done * DEPTH,
                        W_ROWS, TILE_COLUMNS, TILE_DEPTH, False, SCHEME,
                    )  # fmt: skip
                else:
                    corner = w + (group * w_group + column * w_row + term * w_term)
                    if DEPTH == 1:
                        values = load_unexpanded(
                            corner, w_row, w_term, n - column, left,
                            COLUMNS, TERMS, W_ROWS, 1, W_TRANSPOSED,
                        )  # fmt: skip
                        b = tf32_pieces(values, SCHEME)
                    else:
                        re, im = load_tile(
                            corner, w_row, w_term, n - column, left, COLUMNS, TERMS, W_TRANSPOSED
                        )
                        res, ims = tf32_pieces(re, SCHEME), tf32_pieces(im, SCHEME)
                        b = (
                            augment(res[0], ims[0], w_sign, x_sign, W_ROWS, 2),
                            augment(res[1], ims[1], w_sign, x_sign, W_ROWS, 2),
                        )
                sums = split_and_add(sums, a, b, SCHEME, CHAIN)
            re, im = parts_of(
                whole_sum(sums, SCHEME, CHAIN), x_sign,
                w_sign if DEPTH == 1 and packed_w is None else 1.0, X_ROWS, W_ROWS,
            )  # fmt: skip
            finish_tile(
                re, im, batch, row, column, m, n, y, z, bias, parameter, y_group, y_row,
                bias_group, bias_column, parameter_group, parameter_column, c0, c1, ACTIVATION,
            )  # fmt: skip
