"""Packing: an operand becomes a real, K-major, padded matrix of pieces for the tensor cores.

A line holds its high pieces and then, in a scheme of two pieces, its low ones.
"""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels import fp16_range
from cplx_kernels.gpu.kernels.memory import within
from cplx_kernels.gpu.kernels.operands import augment, load_tile
from cplx_kernels.gpu.kernels.pieces import LOW_SCALE, has_two_pieces, tf32_pieces

#: Packed lines are whole blocks of this many values, so the main loop needs no mask.
PADDING = tl.constexpr(64)


# fmt: off
@triton.jit
def _pack_rows(
    program: tl.tensor, source: tl.tensor, packed: tl.tensor, notes: tl.tensor, rows: tl.tensor,
    group_stride: tl.tensor, row_stride: tl.tensor, term_stride: tl.tensor,
    sign: tl.tensor, other_sign: tl.tensor,
    groups: tl.tensor, k: tl.tensor, span: tl.tensor, depth: tl.tensor,
    PARTS: tl.constexpr, DEPTH: tl.constexpr, TRANSPOSED: tl.constexpr, SCHEME: tl.constexpr,
    ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:
    # fmt: on
    """Pack a few rows of one slice of K. fp16 rows are scaled, so a first pass measures them."""
    TERMS: tl.constexpr = BLOCK // ROWS
    down = tl.cdiv(rows, ROWS)
    batch, row = program // down, program % down * ROWS
    first = batch // groups * span
    source += batch % groups * group_stride + row * row_stride + first * term_stride
    length = tl.minimum(span, k - first)

    if notes is not None:
        largest = tl.zeros((ROWS, TERMS), tl.float32)
        least = tl.full((ROWS, TERMS), float("inf"), tl.float32)
        for done in tl.range(0, depth // DEPTH, TERMS, num_stages=3):
            re, im = load_tile(
                source + tl.cast(done, tl.int64) * term_stride, row_stride, term_stride,
                rows - row, length - done, ROWS, TERMS, TRANSPOSED,
            )  # fmt: skip
            re, im = tl.abs(re), tl.abs(im)
            largest = tl.maximum(largest, tl.maximum(re, im))
            least = tl.minimum(least, tl.where(re == 0, least, re))
            least = tl.minimum(least, tl.where(im == 0, least, im))
        root, shrink = fp16_range.root_scale(tl.max(largest, 1))
        smallest = tl.min(least, 1) * shrink * shrink
        re_mass = tl.zeros((ROWS, TERMS), tl.float32)
        im_mass = re_mass

    lines = (batch * rows + row) * PARTS + tl.arange(0, ROWS * PARTS)
    packed += lines[:, None] * (2 * depth if has_two_pieces(SCHEME) else depth)
    line_mask = within((rows - row) * PARTS, ROWS * PARTS)[:, None]
    for done in tl.range(0, depth // DEPTH, TERMS, num_stages=3):
        re, im = load_tile(
            source + tl.cast(done, tl.int64) * term_stride, row_stride, term_stride,
            rows - row, length - done, ROWS, TERMS, TRANSPOSED,
        )  # fmt: skip
        if notes is not None:
            re = re * shrink[:, None] * shrink[:, None]
            im = im * shrink[:, None] * shrink[:, None]
            re_mass += tl.abs(re)
            im_mass += tl.abs(im)
        values = augment(re, im, sign, other_sign, PARTS, DEPTH)
        if packed.dtype.element_ty == tl.float32:
            high, low = tf32_pieces(values, SCHEME)
        else:
            high = values.to(packed.dtype.element_ty)
            low = (values - high.to(tl.float32)) * LOW_SCALE
        places = (done * DEPTH + tl.arange(0, TERMS * DEPTH))[None, :]
        mask = line_mask & (places < depth)
        tl.store(packed + places, high, mask)
        if has_two_pieces(SCHEME):
            tl.store(packed + depth + places, low.to(high.dtype), mask)

    if notes is not None:
        masses = tl.sum(re_mass, 1), tl.sum(im_mass, 1)
        fp16_range.write_notes(notes, batch * rows + row, rows - row, root, smallest, masses)


# fmt: off
@Kernel
def pack_operands(
    x: tl.tensor, x_group: tl.int64, x_row: tl.int64, x_term: tl.int64, x_sign: tl.float32,
    w: tl.tensor, w_group: tl.int64, w_row: tl.int64, w_term: tl.int64, w_sign: tl.float32,
    packed_x: tl.tensor, x_notes: tl.tensor, packed_w: tl.tensor, w_notes: tl.tensor,
    groups: tl.int64, m: tl.int64, n: tl.int64, k: tl.int64, span: tl.int64,
    blocks: tl.int32, x_programs: tl.int32,
    X_ROWS: tl.constexpr, W_ROWS: tl.constexpr, DEPTH: tl.constexpr,
    X_TRANSPOSED: tl.constexpr, W_TRANSPOSED: tl.constexpr, SCHEME: tl.constexpr,
    X_BLOCK_ROWS: tl.constexpr, W_BLOCK_ROWS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:
    # fmt: on
    """The first `x_programs` programs pack x, and the others w. With no `packed_x`, all pack w.

    A program takes BLOCK elements at a time. Where an element's parts are two terms, x stays as
    it is and w carries both conjugations.
    """
    program, depth = tl.program_id(0).to(tl.int64), blocks * PADDING
    if program >= x_programs:
        _pack_rows(
            program - x_programs, w, packed_w, w_notes, n, w_group, w_row, w_term, w_sign, x_sign,
            groups, k, span, depth, W_ROWS, DEPTH, W_TRANSPOSED, SCHEME, W_BLOCK_ROWS, BLOCK,
        )  # fmt: skip
    elif packed_x is not None:
        _pack_rows(
            program, x, packed_x, x_notes, m, x_group, x_row, x_term, x_sign, -x_sign,
            groups, k, span, depth, X_ROWS, DEPTH, X_TRANSPOSED, SCHEME, X_BLOCK_ROWS, BLOCK,
        )  # fmt: skip


# fmt: off
@triton.jit
def fetch(
    packed: tl.tensor, batch: tl.tensor, row: tl.tensor, rows: tl.tensor,
    depth: tl.tensor, place: tl.tensor,
    PARTS: tl.constexpr, LINES: tl.constexpr, PLACES: tl.constexpr,
    TMA: tl.constexpr, SCHEME: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    """The pieces of a packed block. Lines past the last row hold anything, and go unused."""
    line = (batch * rows + row) * PARTS
    if TMA:
        high = packed.load([line.to(tl.int32), place])
        low = packed.load([line.to(tl.int32), depth + place]) if has_two_pieces(SCHEME) else high
    else:
        lines = tl.minimum(line + tl.arange(0, LINES), (batch + 1) * rows * PARTS - 1)
        width = 2 * depth if has_two_pieces(SCHEME) else depth
        pointers = packed + lines[:, None] * width + (place + tl.arange(0, PLACES))[None, :]
        high = tl.load(pointers)
        low = tl.load(pointers + depth) if has_two_pieces(SCHEME) else high
    return high, low
