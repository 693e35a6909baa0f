"""The rule that picks a product's route. It rests on estimates, and `tune` overrules it."""

from cplx_kernels.gpu.plan import Chip
from cplx_kernels.gpu.problem import Product
from cplx_kernels.gpu.routes import LIBRARY, NARROW, WIDE, Route, Tile

SHALLOW = Tile(32, 64, 16, 4, 1)
SMALL = Tile(16, 32, 64, 4, 3)
MEDIUM = Tile(64, 64, 32, 4, 3)
LARGE = Tile(128, 64, 32, 8, 3)

#: Multiply-adds from which a product is long enough to hide further launches: those of packing,
#: and those of the library route.
PACKING_PAYS, LIBRARY_PAYS = 2**29, 2**27
#: Packing an element takes about as long as 16-bit pieces save on this many uses of it.
REUSES = 384
#: From this M and N, a weight gradient's speed in fp16 is worth the chance of redone strips.
WIDE_GRADIENT = 1024
#: The least K that is worth a second launch to split, and the least that a slice gets.
LONG, SLICE = 4096, 256
_SHORT_ACTIVATIONS = ("identity", "relu", "leaky_relu", "softshrink", "abs2")


def kind_of(product: Product, precision: str) -> str:
    """Products of one kind share a winner. Their sizes round up to the same powers of two."""
    sizes = "x".join(str(1 << (size - 1).bit_length()) for size in product.sizes)
    layout = "".join("nt"[side.transposed] for side in (product.x, product.w))
    return " ".join([sizes, "{}{}{}".format(*product.form), layout, precision])


def choose(product: Product, precision: str, chip: Chip) -> Route:
    winner = chip.winners.get(kind_of(product, precision))
    if winner and (winner.tile.columns <= 128 or product.out.activation in _SHORT_ACTIVATIONS):
        return winner
    groups, m, n, k = product.sizes
    # These cards do TF32 no faster than float32, and fp16 twice as fast: three products lose.
    consumer = chip.capability in (86, 89) or chip.capability >= 120
    large = groups * m * n * k >= LIBRARY_PAYS and min(2 * m, 2 * n, k) >= 128
    return (
        LIBRARY if consumer and precision == "highest" and large else own(product, precision, chip)
    )


def own(product: Product, precision: str, chip: Chip) -> Route:
    """The best of our kernels."""
    groups, m, n, k = product.sizes
    if k <= 8:
        # So few terms leave tensor cores nothing to gain.
        return Route("direct", "fp32", SHALLOW)
    large = groups * m * n * k >= PACKING_PAYS and k >= 128
    if large and min(m, n) >= REUSES:
        return packed(product, precision, chip)
    tile = _direct_tile(product, chip)
    # A tall batch is read once, where it lies. Its weight is small, and used by every tile.
    tall = large and m >= 8 * n and can_stream(product)
    route = Route("streamed" if tall else "direct", WIDE[precision], tile)
    return sliced(route, product, chip) if k >= LONG else route


def can_stream(product: Product) -> bool:
    """Otherwise x must be rearranged in shared memory, and packing w spares the loop nothing."""
    return product.w.values.dtype.is_complex and not product.is_weight_gradient


def packed(product: Product, precision: str, chip: Chip) -> Route:
    _, m, n, _ = product.sizes
    scheme = NARROW[precision]
    # A trained model's gradient spans more across the batch than fp16 does. Where the input is
    # sparse, as real data often is, whole outputs consist of the terms that fp16 would lose.
    risky = product.is_weight_gradient and (not product.both_complex or min(m, n) < WIDE_GRADIENT)
    if risky and scheme != "bf16":
        scheme = WIDE[precision]
    tile = _packed_tile(product, precision, chip)
    if scheme == WIDE[precision]:
        tile = tile._replace(depth=tile.depth // 2)  # as many bytes
    return sliced(Route("packed", scheme, tile), product, chip)


def sliced(route: Route, product: Product, chip: Chip) -> Route:
    """With K split, if there are too few tiles to fill the chip."""
    groups, m, n, k = product.sizes
    tiles = groups * route.tile.needed(m, n, product.form)
    return route._replace(slices=max(1, min(chip.processors // tiles, k // SLICE)))


def _direct_tile(product: Product, chip: Chip) -> Tile:
    """The largest tile that is over half full and keeps most of the chip busy."""
    (groups, m, n, k), form = product.sizes, product.form
    most_slices = k // SLICE if k >= LONG else 1
    for tile in (LARGE, MEDIUM):
        full = 2 * m * form.x_rows > tile.rows and 2 * n * form.w_rows > tile.columns
        if full and 4 * groups * tile.needed(m, n, form) * most_slices >= 3 * chip.processors:
            # A real operand has twice the elements in a tile's depth, which would spill.
            return tile if product.both_complex else tile._replace(depth=tile.depth // 2)
    return SMALL


def _packed_tile(product: Product, precision: str, chip: Chip) -> Tile:
    if not 90 <= chip.capability < 120:
        # Operands pass through registers here, and a block may have only 99 KB of shared memory.
        return Tile(128, 64, 32, 8, 4) if precision == "highest" else Tile(128, 128, 64, 8, 3)
    hopper = chip.capability == 90
    if precision == "highest":
        # Blackwell reads all its accumulators out of tensor memory at once, so it gets fewer.
        return Tile(128, 128, 64, 8, 3, tma=True) if hopper else Tile(128, 64, 64, 8, 4, tma=True)
    (groups, m, n, _), form = product.sizes, product.form
    square, wide = Tile(128, 128, 64, 8, 4, tma=True), Tile(128, 256, 64, 8, 4, tma=True)
    # The wide tile's epilogue fills the registers, and in any other case it would spill.
    fits = hopper and form[:2] == (1, 2) and product.out.activation in _SHORT_ACTIVATIONS
    busy = groups * wide.needed(m, n, form) >= chip.processors
    return wide if fits and busy and n >= 2 * wide.columns else square
