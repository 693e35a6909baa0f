"""The rule that picks a product's route, arithmetic and tile. `bench/gpu_tune.py` checks it.

Sizes in a tile are those of the real product that stands for the complex one.
"""

import functools
from typing import NamedTuple

from cplx_kernels.gpu.launch import Chip, cdiv


class Form(NamedTuple):
    """How many real rows, columns and terms stand for one complex row, column and term."""

    x_rows: int
    w_rows: int
    depth: int


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    #: Copy packed operands with the tensor memory accelerator.
    tma: bool = False

    def needed(self, m: int, n: int, form: Form) -> int:
        return cdiv(m * form.x_rows, self.rows) * cdiv(n * form.w_rows, self.columns)


class PackTile(NamedTuple):
    rows: int
    terms: int
    warps: int


class Plan(NamedTuple):
    scheme: str
    tile: Tile
    #: Parts of the K axis that are summed side by side.
    slices: int = 1


#: Schemes of the direct kernel, which reads operands where they lie, and of the packed one.
DIRECT = {"highest": "3xtf32", "high": "tf32", "medium": "tf32"}
PACKED = {"highest": "3xfp16", "high": "fp16", "medium": "bf16"}

SHALLOW = Tile(32, 64, 16, 4, 1)
SMALL = Tile(16, 32, 64, 4, 3)
MEDIUM = Tile(64, 64, 32, 4, 3)
LARGE = Tile(128, 64, 32, 8, 3)
#: One warp measures its rows with no barrier. Transposed, eight rows make a read of 64 bytes.
PACK, PACK_TRANSPOSED = PackTile(2, 128, 1), PackTile(8, 128, 4)

#: Complex elements of one operand that are packed at a time. It bounds the workspace.
PANEL = 2**25
#: Multiply-adds from which a product is long enough to hide the packed route's four launches.
PACKING_PAYS = 2**29
#: The least K that is worth a second launch to split, and the least that a slice gets.
LONG, SLICE = 4096, 256
_SHORT_ACTIVATIONS = ("identity", "relu", "leaky_relu", "softshrink", "abs2")


@functools.lru_cache(maxsize=1024)
def choose(
    groups: int, m: int, n: int, k: int, form: Form, precision: str, activation: str, chip: Chip
) -> Plan:
    if k <= 8:
        # So few terms leave tensor cores nothing to gain.
        return Plan("fp32", SHALLOW)
    if groups * m * n * k >= PACKING_PAYS and min(m, n, k) >= 128:
        tile = _packed_tile(groups, m, n, form, precision, activation, chip)
        slices = _slices(groups * tile.needed(m, n, form), k, chip.processors)
        return Plan(PACKED[precision], tile, slices)
    tile = _direct_tile(groups, m, n, k, form, chip)
    slices = _slices(groups * tile.needed(m, n, form), k, chip.processors) if k >= LONG else 1
    return Plan(DIRECT[precision], tile, slices)


def chains(chip: Chip) -> bool:
    """Whether two dots may share an accumulator. Triton miscompiles that in tensor memory."""
    return not 100 <= chip.capability < 120


def for_operands(tile: Tile, form: Form) -> Tile:
    """A real operand has twice the elements in a direct tile's depth, which would spill."""
    return tile._replace(depth=tile.depth * form.depth // 2)


def _slices(tiles: int, k: int, processors: int) -> int:
    return max(1, min(processors // tiles, k // SLICE))


def _direct_tile(groups: int, m: int, n: int, k: int, form: Form, chip: Chip) -> Tile:
    """The largest tile that is over half full and keeps most of the chip busy."""
    most_slices = k // SLICE if k >= LONG else 1
    for tile in (LARGE, MEDIUM):
        full = 2 * m * form.x_rows > tile.rows and 2 * n * form.w_rows > tile.columns
        if full and 4 * groups * tile.needed(m, n, form) * most_slices >= 3 * chip.processors:
            return for_operands(tile, form)
    return SMALL


def _packed_tile(
    groups: int, m: int, n: int, form: Form, precision: str, activation: str, chip: Chip
) -> Tile:
    if not 90 <= chip.capability < 120:
        # Operands pass through registers here, and a block may have only 99 KB of shared memory.
        return Tile(128, 64, 32, 8, 4) if precision == "highest" else Tile(128, 128, 64, 8, 3)
    if precision == "highest":
        # Blackwell reads all its accumulators out of tensor memory at once, so it gets fewer.
        hopper = chip.capability == 90
        return Tile(128, 128, 64, 8, 3, tma=True) if hopper else Tile(128, 64, 64, 8, 4, tma=True)
    square, wide = Tile(128, 128, 64, 8, 4, tma=True), Tile(128, 256, 64, 8, 4, tma=True)
    # The wide tile's epilogue fills the registers, and in any other case it would spill.
    fits = chip.capability == 90 and form.w_rows == 2 and activation in _SHORT_ACTIVATIONS
    busy = groups * wide.needed(m, n, form) >= chip.processors
    return wide if fits and busy and n >= 2 * wide.columns else square
