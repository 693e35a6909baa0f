"""Scaling rows into fp16's narrow range, and finding the outputs for which that is not enough.

Packing leaves four notes on a row: the root of its scale; its mass, the sum of its scaled
magnitudes; whether a value fell below fp16's normal range; and its vote on whether the operand is
nearly real or nearly imaginary.
"""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.memory import within

NOTES = tl.constexpr(4)
LEAST_NORMAL = tl.constexpr(2.0**-14)
#: A row votes yes if one part has this many times the mass of the other.
LOPSIDED = tl.constexpr(8.0)
#: In two pieces, a value below the normal range is off by at most 2^-36. An output may lose 2^-19
#: of its size to such values. With one piece, both figures are 2^11 times as large.
MOST_EXPOSURE = tl.constexpr(2.0**17)


@triton.jit
def root_scale(largest: tl.tensor) -> tl.tuple:
    """A power of two s that puts largest / s^2 in [2^13, 2^15), and 1 / s.

    The scale itself, or the product of two rows' scales, may lie outside float32; roots never do
    while the result is inside.
    """
    exponent = ((largest.to(tl.int32, bitcast=True) >> 23 & 0xFF) - 140) >> 1
    root = ((127 + exponent) << 23).to(tl.float32, bitcast=True)
    return root, ((127 - exponent) << 23).to(tl.float32, bitcast=True)


# fmt: off
@triton.jit
def write_notes(
    notes: tl.tensor, row: tl.tensor, left: tl.tensor,
    root: tl.tensor, smallest: tl.tensor, masses: tl.tuple,
) -> None:
    # fmt: on
    """`smallest` is each row's least magnitude but zero, and `masses` are those of its parts."""
    notes += (row + tl.arange(0, root.shape[0])) * NOTES
    mask = within(left, root.shape[0])
    minor, major = tl.minimum(masses[0], masses[1]), tl.maximum(masses[0], masses[1])
    tl.store(notes, root, mask)
    tl.store(notes + 1, minor + major, mask)
    tl.store(notes + 2, (smallest < LEAST_NORMAL).to(tl.float32), mask)
    # A row that is exactly real has no small part to lose, and abstains.
    vote = tl.where(minor == 0, 0.0, tl.where(minor * LOPSIDED < major, 1.0, -1.0))
    tl.store(notes + 3, vote, mask)


@triton.jit
def read_notes(notes: tl.tensor, row: tl.tensor, left: tl.tensor, ROWS: tl.constexpr) -> tl.tuple:
    """Root, mass and wideness of each row, and whether the rows' vote is carried."""
    notes += (row + tl.arange(0, ROWS)) * NOTES
    mask = within(left, ROWS)
    return (
        tl.load(notes, mask, 0.0),
        tl.load(notes + 1, mask, 0.0),
        tl.load(notes + 2, mask, 0.0),
        tl.sum(tl.load(notes + 3, mask, 0.0)) > 0,
    )


@triton.jit
def unscale(re: tl.tensor, im: tl.tensor, x_notes: tl.tuple, w_notes: tl.tuple) -> tl.tuple:
    """A strip at its true scale, and a flag of shape (1,) that is 1 if it must be redone.

    An output's size is that of its larger part, which its sum of |x||w| cannot be below. A nearly
    real operand is promised its small part too, so there the smaller part counts.
    """
    x_root, x_mass, x_wide, x_lopsided = x_notes
    w_root, w_mass, w_wide, w_lopsided = w_notes
    exposure = x_wide[:, None] * w_mass[None, :] + x_mass[:, None] * w_wide[None, :]
    smaller, larger = tl.minimum(tl.abs(re), tl.abs(im)), tl.maximum(tl.abs(re), tl.abs(im))
    doubtful = tl.where(x_lopsided | w_lopsided, smaller, larger) * MOST_EXPOSURE < exposure
    # keep_dims, since Triton 3.6 crashes for sm_100 on a reduction of rank one here.
    flag = tl.max(tl.max(doubtful.to(tl.int32), 0, keep_dims=True), 1)
    root = x_root[:, None] * w_root[None, :]
    return re * root * root, im * root * root, flag
