"""Float32 accuracy from tensor cores, after Ootomo and Yokota (arXiv 2203.03341).

A value is high + low / 2048, with two pieces of 11 bits, and a product takes three dots.
"""

import triton
import triton.language as tl

LOW_SCALE = tl.constexpr(2048.0)


@triton.jit
def round_to_tf32(values: tl.tensor) -> tl.tensor:
    """Round to nearest; tensor cores would truncate. Never carries into infinity or out of NaN."""
    bits = values.to(tl.int32, bitcast=True)
    bits = tl.where(tl.abs(values) < 3.4e38, bits + 0x1000, bits)
    return (bits & -0x2000).to(tl.float32, bitcast=True)


@triton.jit
def tf32_pieces(values: tl.tensor, ROUND: tl.constexpr) -> tl.tuple:
    """High and low pieces. Truncating is cheaper, and unbiased if the other operand is rounded."""
    if ROUND:
        high = round_to_tf32(values)
    else:
        high = (values.to(tl.int32, bitcast=True) & -0x2000).to(tl.float32, bitcast=True)
    return high, (values - high) * LOW_SCALE


@triton.jit
def add_outside(total: tl.tensor, block: tl.tensor) -> tl.tensor:
    """total + block. Triton would fold a plain addition back into the dot that made `block`."""
    return tl.fma(block, tl.full(block.shape, 1, tl.float32), total)


@triton.jit
def three_dots(
    x_high: tl.tensor,
    x_low: tl.tensor,
    w_high: tl.tensor,
    w_low: tl.tensor,
    total: tl.tensor,
    cross: tl.tensor,
    other_cross: tl.tensor,
    CHAIN: tl.constexpr,
) -> tl.tuple:
    """Add one block of K to the sums.

    Tensor cores round their sums toward zero, a bias that grows with K. So the main term of each
    block is added outside them. The cross terms are 2048 times smaller, and can stay inside.
    """
    block = tl.dot(x_high, w_high, input_precision="tf32")
    cross = tl.dot(x_low, w_high, cross, input_precision="tf32")
    if CHAIN:
        cross = tl.dot(x_high, w_low, cross, input_precision="tf32")
    else:
        other_cross = tl.dot(x_high, w_low, other_cross, input_precision="tf32")
    return add_outside(total, block), cross, other_cross


@triton.jit
def add_cross_terms(total: tl.tensor, cross: tl.tensor) -> tl.tensor:
    # An infinite operand has a NaN for its low piece; the main term alone has the right answer.
    return total + tl.where(tl.abs(cross) < float("inf"), cross * (1 / LOW_SCALE), 0.0)
