"""The real matrices that stand for a product's complex operands, and the way back."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.memory import clamped, load_block, within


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
def _load_pairs(
    corner: tl.tensor, outer: tl.tensor, inner: tl.tensor, mask: tl.tensor
) -> tl.tensor:
    """Complex elements as floats. `inner` names each twice, for its two parts in turn."""
    inner = 2 * inner + tl.arange(0, inner.shape[0]) % 2
    pointers = corner.to(tl.pointer_type(tl.float32)) + 2 * outer[:, None] + inner[None, :]
    return tl.load(tl.max_contiguous(tl.multiple_of(pointers, (4, 8)), (1, 2)), mask, other=0.0)


# fmt: off
@triton.jit
def load_unexpanded(
    corner: tl.tensor, row_stride: tl.tensor, term_stride: tl.tensor,
    rows_left: tl.tensor, terms_left: tl.tensor,
    ROWS: tl.constexpr, TERMS: tl.constexpr, PARTS: tl.constexpr, DEPTH: tl.constexpr,
    TRANSPOSED: tl.constexpr,
) -> tl.tensor:
    # fmt: on
    """`load_tile` as a real matrix, with an element's parts in two rows or in two terms.

    Where that is how they lie in memory, they are read as floats, and so reach the layout that a
    dot needs without a further trip through shared memory.
    """
    if (PARTS if TRANSPOSED else DEPTH) == 2:
        rows = tl.arange(0, ROWS * PARTS) // PARTS
        rows = tl.minimum(rows, tl.minimum(rows_left, ROWS).to(tl.int32) - 1).to(tl.int64)
        terms = tl.arange(0, TERMS * DEPTH) // DEPTH
        mask = terms < tl.minimum(terms_left, TERMS).to(tl.int32)
        rows, terms = rows * row_stride, terms.to(tl.int64) * term_stride
        if TRANSPOSED:
            values = tl.trans(_load_pairs(corner, terms, rows, mask[:, None]))
        else:
            values = _load_pairs(corner, rows, terms, mask[None, :])
    else:
        re, im = load_tile(
            corner, row_stride, term_stride, rows_left, terms_left, ROWS, TERMS, TRANSPOSED
        )
        values = augment(re, im, 1.0, -1.0, PARTS, DEPTH)
    return values


@triton.jit
def _by_row(sums: tl.tensor) -> tl.tuple:
    """The even rows and the odd rows."""
    return tl.split(tl.permute(tl.reshape(sums, (sums.shape[0] // 2, 2, sums.shape[1])), (0, 2, 1)))


@triton.jit
def parts_of(
    sums: tl.tensor,
    x_sign: tl.tensor,
    w_sign: tl.tensor,
    X_ROWS: tl.constexpr,
    W_ROWS: tl.constexpr,
) -> tl.tuple:
    """The complex tile that a product of real matrices stands for.

    A sign of -1 conjugates an operand whose parts were in separate rows.
    """
    re, im = sums, sums  # if only the real part is asked for
    if W_ROWS == 2:
        re, im = tl.split(tl.reshape(sums, (sums.shape[0], sums.shape[1] // 2, 2)))
        im *= w_sign
    if X_ROWS == 2:
        re, im_by_re = _by_row(re)
        if W_ROWS == 2:
            re_by_im, im_by_im = _by_row(im)
            re, im = re - im_by_im * x_sign, re_by_im + im_by_re * x_sign
        else:
            im = im_by_re * x_sign
    return re, im


# fmt: off
@triton.jit
def locate_tile(
    index: tl.tensor, m: tl.tensor, n: tl.tensor,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, BAND: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    """A tile's batch, first row and first column, in 64 bits.

    Tiles run down bands of BAND, so that those in flight share their operands in L2.
    """
    down = ((m + (ROWS - 1)) // ROWS).to(tl.int32)
    across = ((n + (COLUMNS - 1)) // COLUMNS).to(tl.int32)
    batch = index // (down * across)
    index %= down * across
    top = index // across // BAND * BAND
    height = tl.minimum(down - top, BAND)
    index -= top * across
    row = (top + index % height).to(tl.int64) * ROWS
    return batch.to(tl.int64), row, (index // height).to(tl.int64) * COLUMNS
