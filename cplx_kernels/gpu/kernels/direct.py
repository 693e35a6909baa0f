"""The product in one launch: operands are read where they lie, and augmented in registers."""

import triton.language as tl

from cplx_kernels.gpu.kernels.epilogue import finish_tile
from cplx_kernels.gpu.kernels.operands import augment, load_tile, locate_tile, parts_of
from cplx_kernels.gpu.kernels.pieces import (
    add_cross_terms,
    add_outside,
    round_to_tf32,
    tf32_pieces,
    three_dots,
)
from cplx_kernels.gpu.launch import Kernel


# fmt: off
@Kernel
def direct_product(
    x: tl.tensor, w: tl.tensor, redo: tl.tensor,
    y: tl.tensor, z: tl.tensor, bias: tl.tensor, parameter: tl.tensor,
    groups: tl.int64, m: tl.int64, n: tl.int64, k: tl.int64, span: tl.int64,
    x_group: tl.int64, x_row: tl.int64, x_term: tl.int64, x_sign: tl.float32,
    w_group: tl.int64, w_row: tl.int64, w_term: tl.int64, w_sign: tl.float32,
    y_group: tl.int64, y_row: tl.int64, bias_group: tl.int64, bias_column: tl.int64,
    parameter_group: tl.int64, parameter_column: tl.int64, c0: tl.float32, c1: tl.float32,
    X_ROWS: tl.constexpr, W_ROWS: tl.constexpr, DEPTH: tl.constexpr,
    X_TRANSPOSED: tl.constexpr, W_TRANSPOSED: tl.constexpr,
    TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr, TILE_DEPTH: tl.constexpr,
    REDO_ROWS: tl.constexpr, REDO_COLUMNS: tl.constexpr,
    SCHEME: tl.constexpr, CHAIN: tl.constexpr, ACTIVATION: tl.constexpr,
) -> None:
    # fmt: on
    """One tile of act(x w^T + bias), over one slice of K that is `span` terms long."""
    ROWS: tl.constexpr = TILE_ROWS // X_ROWS
    COLUMNS: tl.constexpr = TILE_COLUMNS // W_ROWS
    TERMS: tl.constexpr = TILE_DEPTH // DEPTH
    batch, row, column = locate_tile(m, n, ROWS, COLUMNS)
    if redo is not None:
        down, across = tl.cdiv(m * X_ROWS, REDO_ROWS), tl.cdiv(n * W_ROWS, REDO_COLUMNS)
        flag = (batch * down + row * X_ROWS // REDO_ROWS) * across + column * W_ROWS // REDO_COLUMNS
        if tl.load(redo + flag) == 0:
            return

    group, first = batch % groups, batch // groups * span
    x += group * x_group + row * x_row + first * x_term
    w += group * w_group + column * w_row + first * w_term
    length = tl.minimum(span, k - first)
    total = tl.zeros((TILE_ROWS, TILE_COLUMNS), tl.float32)
    cross, other_cross = total, total
    for done in range(0, length, TERMS):
        term = tl.cast(done, tl.int64)
        left = length - term
        re, im = load_tile(
            x + term * x_term, x_row, x_term, m - row, left, ROWS, TERMS, X_TRANSPOSED
        )
        if DEPTH == 2:
            a = augment(re, im, 1.0, -1.0, 1, 2)  # as it lies in memory
        else:
            a = augment(re, im, x_sign, 1.0, X_ROWS, 1)
        re, im = load_tile(
            w + term * w_term, w_row, w_term, n - column, left, COLUMNS, TERMS, W_TRANSPOSED
        )
        if SCHEME == "3xtf32":
            a_high, a_low = tf32_pieces(a, False)
            re, re_low = tf32_pieces(re, True)
            im, im_low = tf32_pieces(im, True)
            b_low = tl.trans(augment(re_low, im_low, w_sign, x_sign, W_ROWS, DEPTH))
        elif SCHEME == "tf32":
            a, re, im = round_to_tf32(a), round_to_tf32(re), round_to_tf32(im)
        b = tl.trans(augment(re, im, w_sign, x_sign, W_ROWS, DEPTH))
        if SCHEME == "3xtf32":
            total, cross, other_cross = three_dots(
                a_high, a_low, b, b_low, total, cross, other_cross, CHAIN
            )
        elif SCHEME == "tf32":
            total = tl.dot(a, b, total, input_precision="tf32")
        else:
            total = add_outside(total, tl.dot(a, b, input_precision="ieee"))
    if SCHEME == "3xtf32":
        total = add_cross_terms(total, cross if CHAIN else cross + other_cross)

    re, im = parts_of(total, X_ROWS, W_ROWS)
    finish_tile(
        re, im, batch, row, column, m, n, y, z, bias, parameter, y_group, y_row,
        bias_group, bias_column, parameter_group, parameter_column, c0, c1, ACTIVATION,
    )  # fmt: skip
