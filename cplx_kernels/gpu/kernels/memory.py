"""Reading and writing blocks of complex or real elements."""

import triton
import triton.language as tl


@triton.jit
def load_parts(pointers: tl.tensor, mask: tl.tensor) -> tl.tuple:
    """Real and imaginary parts. Complex64 comes as int64; float32 has no imaginary part."""
    values = tl.load(pointers) if mask is None else tl.load(pointers, mask, other=0)
    if values.dtype == tl.int64:
        re = values.to(tl.int32).to(tl.float32, bitcast=True)
        im = (values >> 32).to(tl.int32).to(tl.float32, bitcast=True)
    else:
        re = values
        im = tl.full(values.shape, 0, tl.float32)
    return re, im


@triton.jit
def store_parts(pointers: tl.tensor, re: tl.tensor, im: tl.tensor, mask: tl.tensor) -> None:
    if pointers.dtype.element_ty == tl.int64:
        low = re.to(tl.uint32, bitcast=True).to(tl.uint64)
        high = im.to(tl.uint32, bitcast=True).to(tl.uint64)
        tl.store(pointers, (high << 32 | low).to(tl.int64, bitcast=True), mask)
    else:
        tl.store(pointers, re, mask)


@triton.jit
def flat(block: tl.tensor) -> tl.tensor:
    return tl.reshape(block, (block.numel,))


@triton.jit
def load_block(pointers: tl.tensor, mask: tl.tensor) -> tl.tuple:
    """`load_parts`, with neighbouring threads along the last axis.

    Only a flat load is sure of that. Given more axes and run-time strides, Triton 3.6 follows the
    first axis, and stages the block in shared memory in an order that makes banks collide.
    """
    if mask is not None:
        mask = flat(tl.broadcast_to(mask, pointers.shape))
    re, im = load_parts(flat(pointers), mask)
    return tl.reshape(re, pointers.shape), tl.reshape(im, pointers.shape)


@triton.jit
def store_block(pointers: tl.tensor, re: tl.tensor, im: tl.tensor, mask: tl.tensor) -> None:
    """`store_parts`, with neighbouring threads along the last axis."""
    store_parts(flat(pointers), flat(re), flat(im), flat(mask))


@triton.jit
def within(left: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    """Which of a block's indices are below `left`, compared in 32 bits."""
    return tl.arange(0, SIZE) < tl.minimum(left, SIZE).to(tl.int32)


@triton.jit
def clamped(left: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    """A block's indices, with the last one below `left` repeated. It saves a load its mask."""
    return tl.minimum(tl.arange(0, SIZE), tl.minimum(left, SIZE).to(tl.int32) - 1).to(tl.int64)
