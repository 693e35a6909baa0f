"""The ways to compute a product. A tile has the sizes of the real product that stands for it."""

from typing import NamedTuple

from cplx_kernels.gpu.plan import cdiv
from cplx_kernels.gpu.problem import Form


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


class Route(NamedTuple):
    #: "direct" reads both operands where they lie, "streamed" packs w first, and "packed" both.
    #: "library" is torch's product.
    kind: str
    scheme: str
    tile: Tile
    #: Parts of the K axis that are summed side by side.
    slices: int = 1

    def __str__(self) -> str:
        if self == LIBRARY:
            return self.kind
        tile = "{}x{}x{} w{} s{}".format(*self.tile) + " tma" * self.tile.tma
        return f"{self.kind} {self.scheme} {tile}" + f" /{self.slices}" * (self.slices > 1)


LIBRARY = Route("library", "", Tile(1, 1, 1, 1, 1))

#: By precision: the schemes that have float32's range, and those of 16-bit pieces, which are twice
#: as fast but must be packed.
WIDE = {"highest": "3xtf32", "high": "tf32", "medium": "tf32"}
NARROW = {"highest": "3xfp16", "high": "fp16", "medium": "bf16"}
#: What redoes the strips for which fp16 had too little range.
REDO = {"3xfp16": "3xtf32", "fp16": "tf32"}
