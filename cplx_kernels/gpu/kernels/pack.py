"""Packing: an operand becomes a real, K-major, padded matrix of 16-bit pieces."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.operands import augment, load_tile, within
from cplx_kernels.gpu.kernels.pieces import LOW_SCALE
from cplx_kernels.gpu.launch import Kernel

#: Packed rows are whole blocks of this many values, so the main loop needs no mask.
PADDING = tl.constexpr(64)
_LEAST_NORMAL_FP16 = tl.constexpr(2.0**-14)


@triton.jit
def _root_scale(largest: tl.tensor) -> tl.tuple:
    """A power of two s that puts largest / s^2 in [2^13, 2^15), and 1 / s.

    The scale itself, or the product of two rows' scales, may lie outside float32; roots never do
    while the result is inside.
    """
    exponent = ((largest.to(tl.int32, bitcast=True) >> 23 & 0xFF) - 140) >> 1
    root = ((127 + exponent) << 23).to(tl.float32, bitcast=True)
    return root, ((127 - exponent) << 23).to(tl.float32, bitcast=True)


# fmt: off
@Kernel
def pack_operand(
    source: tl.tensor, packed: tl.tensor, notes: tl.tensor,
    groups: tl.int64, rows: tl.int64, k: tl.int64, span: tl.int64, blocks: tl.int32,
    group_stride: tl.int64, row_stride: tl.int64, term_stride: tl.int64,
    sign: tl.float32, other_sign: tl.float32,
    PARTS: tl.constexpr, DEPTH: tl.constexpr, TRANSPOSED: tl.constexpr,
    ROWS: tl.constexpr, TERMS: tl.constexpr, SCHEME: tl.constexpr,
) -> None:
    # fmt: on
    """Pack a few rows of one slice of K.

    fp16 rows are scaled, which takes a pass to measure them first. Their notes are the root of
    the scale, the sum of scaled magnitudes, and 1 if a value fell below fp16's normal range.
    """
    down = tl.cdiv(rows, ROWS)
    program = tl.program_id(0).to(tl.int64)
    batch, row = program // down, program % down * ROWS
    first = batch // groups * span
    source += batch % groups * group_stride + row * row_stride + first * term_stride
    length = tl.minimum(span, k - first)
    depth = blocks * PADDING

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
        root, shrink = _root_scale(tl.max(largest, 1))
        wide = tl.min(least, 1) * shrink * shrink < _LEAST_NORMAL_FP16
        mass = tl.zeros((ROWS, TERMS), tl.float32)

    lines = (batch * rows + row) * PARTS + tl.arange(0, ROWS * PARTS)
    packed += lines[:, None] * (2 * depth if SCHEME == "3xfp16" else depth)
    line_mask = within((rows - row) * PARTS, ROWS * PARTS)[:, None]
    for done in tl.range(0, depth // DEPTH, TERMS, num_stages=3):
        re, im = load_tile(
            source + tl.cast(done, tl.int64) * term_stride, row_stride, term_stride,
            rows - row, length - done, ROWS, TERMS, TRANSPOSED,
        )  # fmt: skip
        if notes is not None:
            re = re * shrink[:, None] * shrink[:, None]
            im = im * shrink[:, None] * shrink[:, None]
            mass += tl.abs(re) + tl.abs(im)
        values = augment(re, im, sign, other_sign, PARTS, DEPTH)
        places = (done * DEPTH + tl.arange(0, TERMS * DEPTH))[None, :]
        mask = line_mask & (places < depth)
        high = values.to(packed.dtype.element_ty)
        tl.store(packed + places, high, mask)
        if SCHEME == "3xfp16":
            low = (values - high.to(tl.float32)) * LOW_SCALE
            tl.store(packed + depth + places, low.to(tl.float16), mask)

    if notes is not None:
        notes += (batch * rows + row + tl.arange(0, ROWS)) * 3
        row_mask = within(rows - row, ROWS)
        tl.store(notes, root, row_mask)
        tl.store(notes + 1, tl.sum(mass, 1), row_mask)
        tl.store(notes + 2, wide.to(tl.float32), row_mask)
