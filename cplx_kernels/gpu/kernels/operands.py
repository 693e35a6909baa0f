"""Reading and writing complex tiles, and the real matrices that stand for them."""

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


@triton.jit
def load_tile(
    corner: tl.tensor,
    row_stride: tl.tensor,
    term_stride: tl.tensor,
    rows_left: tl.tensor,
    terms_left: tl.tensor,
    ROWS: tl.constexpr,
    TERMS: tl.constexpr,
    TRANSPOSED: tl.constexpr,
) -> tl.tuple:
    """A (ROWS, TERMS) tile. Missing terms are zeros, and missing rows repeat the last one.

    `TRANSPOSED` says that neighbours in memory run along the rows.
    """
    rows = clamped(rows_left, ROWS) * row_stride
    terms = corner + tl.arange(0, TERMS).to(tl.int64) * term_stride
    mask = within(terms_left, TERMS)
    if TRANSPOSED:
        re, im = load_block(terms[:, None] + rows[None, :], mask[:, None])
        re, im = tl.trans(re), tl.trans(im)
    else:
        re, im = load_block(terms[None, :] + rows[:, None], mask[None, :])
    return re, im


@triton.jit
def augment(
    re: tl.tensor,
    im: tl.tensor,
    sign: tl.tensor,
    other_sign: tl.tensor,
    ROWS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """Replace each complex element by a real block of ROWS x DEPTH.

    Against an operand whose elements lie as (xr, xi), the whole block is that of Eq. 11:

        [ wr  -wi ]   gives the real part
        [ wi   wr ]   gives the imaginary part

    Its first column serves a real operand (Eq. 12), and its first row gives the real part alone.
    `sign` is -1 to conjugate this operand, and `other_sign` to conjugate the other.
    """
    HEIGHT: tl.constexpr = re.shape[0]
    WIDTH: tl.constexpr = re.shape[1] * DEPTH
    top, bottom = re, im * sign
    if DEPTH == 2:
        top = tl.reshape(tl.join(re, im * (0.0 - sign * other_sign)), (HEIGHT, WIDTH))
        bottom = tl.reshape(tl.join(bottom, re * other_sign), (HEIGHT, WIDTH))
    if ROWS == 2:
        top = tl.reshape(tl.permute(tl.join(top, bottom), (0, 2, 1)), (2 * HEIGHT, WIDTH))
    return top


@triton.jit
def parts_of(sums: tl.tensor, X_ROWS: tl.constexpr, W_ROWS: tl.constexpr) -> tl.tuple:
    """The complex tile that a product of augmented operands stands for."""
    ROWS: tl.constexpr = sums.shape[0] // X_ROWS
    COLUMNS: tl.constexpr = sums.shape[1] // W_ROWS
    if W_ROWS == 2:
        re, im = tl.split(tl.reshape(sums, (ROWS, COLUMNS, 2)))
    elif X_ROWS == 2:
        re, im = tl.split(tl.permute(tl.reshape(sums, (ROWS, 2, COLUMNS)), (0, 2, 1)))
    else:
        re, im = sums, sums  # only the real part is asked for
    return re, im


@triton.jit
def locate_tile(m: tl.tensor, n: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """This program's batch, first row and first column, in 64 bits.

    Tiles run down bands of eight, so that those in flight share their operands in L2.
    """
    down = ((m + (ROWS - 1)) // ROWS).to(tl.int32)
    across = ((n + (COLUMNS - 1)) // COLUMNS).to(tl.int32)
    batch = tl.program_id(0) // (down * across)
    index = tl.program_id(0) % (down * across)
    top = index // across // 8 * 8
    height = tl.minimum(down - top, 8)
    index -= top * across
    row = (top + index % height).to(tl.int64) * ROWS
    return batch.to(tl.int64), row, (index // height).to(tl.int64) * COLUMNS
