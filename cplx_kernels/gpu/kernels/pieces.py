"""Float32 accuracy from tensor cores, after Ootomo and Yokota (arXiv 2203.03341).

In the schemes "3xtf32" and "3xfp16", a value is high + low / 2048, with two pieces of 11 bits, and
a product takes three dots. The other schemes read the high piece alone.
"""

import triton
import triton.language as tl

LOW_SCALE = tl.constexpr(2048.0)


@triton.constexpr_function
def has_two_pieces(scheme: str) -> bool:
    return scheme.startswith("3x")


@triton.jit
def _round_to_tf32(values: tl.tensor) -> tl.tensor:
    """Round to nearest; tensor cores would truncate. Never carries into infinity or out of NaN."""
    bits = values.to(tl.int32, bitcast=True)
    bits = tl.where(tl.abs(values) < 3.4e38, bits + 0x1000, bits)
    return (bits & -0x2000).to(tl.float32, bitcast=True)


@triton.jit
def tf32_pieces(values: tl.tensor, SCHEME: tl.constexpr) -> tl.tuple:
    """High and low pieces."""
    high = values if SCHEME == "fp32" else _round_to_tf32(values)
    return high, (values - high) * LOW_SCALE


@triton.jit
def _add_outside(total: tl.tensor, block: tl.tensor) -> tl.tensor:
    """total + block. Triton would fold a plain addition back into the dot that made `block`."""
    return tl.fma(block, tl.full(block.shape, 1, tl.float32), total)


@triton.jit
def _dot(x: tl.tensor, w: tl.tensor, total: tl.tensor) -> tl.tensor:
    return tl.dot(x, tl.trans(w), total, input_precision="tf32")


@triton.jit
def _add_cross_terms(sums: tl.tuple, x: tl.tuple, w: tl.tuple, CHAIN: tl.constexpr) -> tl.tuple:
    cross, other_cross = _dot(x[0], w[1], sums[1]), sums[2]
    if CHAIN:
        cross = _dot(x[1], w[0], cross)
    else:
        other_cross = _dot(x[1], w[0], other_cross)
    return cross, other_cross


@triton.jit
def add_pieces(
    sums: tl.tuple, x: tl.tuple, w: tl.tuple, SCHEME: tl.constexpr, CHAIN: tl.constexpr
) -> tl.tuple:
    """Add x w^T, for the pieces of one block of K, to the main sum and the two cross sums.

    Tensor cores round their sums toward zero, a bias that grows with K. So the main term of each
    block is added outside them. The cross terms are 2048 times smaller, and can stay inside.
    """
    total, cross, other_cross = sums
    if has_two_pieces(SCHEME):
        block = _dot(x[0], w[0], None)
        cross, other_cross = _add_cross_terms(sums, x, w, CHAIN)
        total = _add_outside(total, block)
    else:
        total = _dot(x[0], w[0], total)
    return total, cross, other_cross


@triton.jit
def split_and_add(
    sums: tl.tuple, x: tl.tensor, w: tl.tuple, SCHEME: tl.constexpr, CHAIN: tl.constexpr
) -> tl.tuple:
    """`add_pieces` for an x of float32, whose pieces are made in registers.

    Each scheme ends in a dot whose result is added outside, and so waited for. One that was left
    running would read registers that the next block overwrites.
    """
    total, cross, other_cross = sums
    if SCHEME == "3xtf32":
        # Truncating is cheaper than rounding, and unbiased since w is rounded.
        bits = x.to(tl.int32, bitcast=True)
        high = (bits & -0x2000).to(tl.float32, bitcast=True)
        cross, other_cross = _add_cross_terms(sums, (high, (x - high) * LOW_SCALE), w, CHAIN)
        # A value that feeds two dots would go through shared memory, so this one is spelled anew.
        high = (bits >> 13 << 13).to(tl.float32, bitcast=True)
        total = _add_outside(total, _dot(high, w[0], None))
    elif SCHEME == "tf32":
        total = _add_outside(total, _dot(_round_to_tf32(x), w[0], None))
    else:
        total = _add_outside(total, tl.dot(x, tl.trans(w[0]), input_precision="ieee"))
    return total, cross, other_cross


@triton.jit
def whole_sum(sums: tl.tuple, SCHEME: tl.constexpr, CHAIN: tl.constexpr) -> tl.tensor:
    total, cross, other_cross = sums
    if has_two_pieces(SCHEME):
        if not CHAIN:
            cross += other_cross
        # An infinite operand has a NaN for its low piece; the main term has the right answer.
        total += tl.where(tl.abs(cross) < float("inf"), cross * (1 / LOW_SCALE), 0.0)
    return total
