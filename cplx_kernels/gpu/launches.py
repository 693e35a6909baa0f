"""The launches of each route, for a product that needs no further cutting.

Slice s of group g goes to group s * groups + g of the output.
"""

from typing import Any

import torch

from cplx_kernels.gpu.kernels import fp16_range, pack
from cplx_kernels.gpu.kernels.direct import direct_product
from cplx_kernels.gpu.kernels.epilogue import sum_slices
from cplx_kernels.gpu.kernels.packed import STRIP_COLUMNS, packed_product
from cplx_kernels.gpu.kernels.pieces import has_two_pieces
from cplx_kernels.gpu.plan import Plan, cdiv
from cplx_kernels.gpu.problem import Output, Product
from cplx_kernels.gpu.routes import REDO, Route, Tile
from cplx_kernels.gpu.views import Blocks, View

#: More slices than this are added up by another variant of the kernel.
FEW_SLICES = 128
_PIECES = {"tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def slice_length(k: int, slices: int) -> int:
    return 64 * cdiv(k, 64 * slices)


def _operand_arguments(product: Product, route: Route) -> dict[str, Any]:
    groups, m, n, k = product.sizes
    return {
        **product.x.arguments("x"),
        **product.w.arguments("w"),
        "groups": groups,
        "m": m,
        "n": n,
        "k": k,
        "span": slice_length(k, route.slices),
        **dict(zip(("X_ROWS", "W_ROWS", "DEPTH"), product.form, strict=True)),
        "SCHEME": route.scheme,
    }


def _tile_arguments(plan: Plan, tile: Tile) -> dict[str, Any]:
    return {
        "TILE_ROWS": tile.rows,
        "TILE_COLUMNS": tile.columns,
        "TILE_DEPTH": tile.depth,
        "warps": tile.warps,
        "stages": tile.stages,
        "all_registers": True,
        # Triton miscompiles two dots that share an accumulator in tensor memory.
        "CHAIN": not 100 <= plan.chip.capability < 120,
    }


def _tiles(product: Product, route: Route) -> int:
    groups, m, n, _ = product.sizes
    return route.slices * groups * route.tile.needed(m, n, product.form)


def _pack(plan: Plan, product: Product, route: Route) -> dict[str, Any]:
    """Pack w, and on the packed route x. Returns the arguments that name the results."""
    (groups, m, n, k), form = product.sizes, product.form
    batches = route.slices * groups
    blocks = cdiv(min(slice_length(k, route.slices), k) * form.depth, pack.PADDING.value)
    width = blocks * pack.PADDING.value * (1 + has_two_pieces(route.scheme))
    dtype = _PIECES[route.scheme.removeprefix("3x")]
    packed: dict[str, Any] = {"blocks": blocks}
    programs, block_rows = {}, {}
    for name, operand, rows, parts in (
        ("x", product.x, m if route.kind == "packed" else 0, form.x_rows),
        ("w", product.w, n, form.w_rows),
    ):
        lines, notes = (batches * rows * parts, width), (batches * rows, fp16_range.NOTES.value)
        packed[f"packed_{name}"] = plan.empty(lines, dtype) if rows else None
        packed[f"{name}_notes"] = plan.empty(notes, torch.float32) if route.scheme in REDO else None
        block_rows[name] = 8 if operand.transposed else 2  # eight make a read of 64 bytes
        programs[name] = batches * cdiv(rows, block_rows[name])
    # One warp needs no barrier, but the few, long rows of a weight gradient need more in flight.
    warps = 4 if product.is_weight_gradient else 1
    arguments = _operand_arguments(product, route)
    if not programs["x"]:
        arguments["x"] = None
    plan.launch(
        pack.pack_operands,
        sum(programs.values()),
        warps=warps,
        x_programs=programs["x"],
        X_BLOCK_ROWS=block_rows["x"],
        W_BLOCK_ROWS=block_rows["w"],
        BLOCK=256 * warps,
        **arguments,
        **packed,
    )
    return packed


def _direct(plan: Plan, product: Product, route: Route, **extra: Any) -> None:
    """`extra` may give `packed_w` and `blocks`, or `redo`."""
    tiles = _tiles(product, route)
    optional: dict[str, Any] = {"packed_w": None, "blocks": 0, "redo": None}
    plan.launch(
        direct_product,
        # A program fills a processor, and one that has nothing to redo should cost next to nothing.
        min(tiles, plan.chip.processors) if "redo" in extra else tiles,
        tiles=tiles,
        **_operand_arguments(product, route),
        **product.out.arguments(),
        **_tile_arguments(plan, route.tile),
        **optional | extra,
    )


def _streamed(plan: Plan, product: Product, route: Route) -> None:
    packed = _pack(plan, product, route)
    _direct(plan, product, route, packed_w=packed["packed_w"], blocks=packed["blocks"])


def _packed(plan: Plan, product: Product, route: Route) -> None:
    (_, m, n, _), form, tile = product.sizes, product.form, route.tile
    packed = _pack(plan, product, route)
    if tile.tma:
        packed["packed_x"] = Blocks(packed["packed_x"], (tile.rows, tile.depth))
        packed["packed_w"] = Blocks(packed["packed_w"], (tile.columns, tile.depth))
    redo = None
    if route.scheme in REDO:
        strip = Tile(tile.rows, STRIP_COLUMNS.value, 16 * form.depth, tile.rows // 16, 3)
        again = Route("direct", REDO[route.scheme], strip, route.slices)
        redo = plan.empty((_tiles(product, again),), torch.int32)
    plan.launch(
        packed_product,
        _tiles(product, route),
        **packed,
        redo=redo,
        m=m,
        n=n,
        X_ROWS=form.x_rows,
        W_ROWS=form.w_rows,
        TMA=tile.tma,
        SCHEME=route.scheme,
        **product.out.arguments(),
        **_tile_arguments(plan, tile),
    )
    if redo:
        _direct(plan, product, again, redo=redo)


def multiply(plan: Plan, product: Product, route: Route) -> None:
    with plan.scope():
        {"direct": _direct, "streamed": _streamed, "packed": _packed}[route.kind](
            plan, product, route
        )


def add_slices(plan: Plan, partial: View, out: Output) -> None:
    """Add up contiguous (slices, groups, M, N) in a fixed order, then apply bias and activation."""
    slices, groups, m, n = partial.shape
    at_once, columns = (16, 64) if slices <= FEW_SLICES else (64, 16)
    plan.launch(
        sum_slices,
        groups * m * cdiv(n, columns),
        warps=2,
        partial=partial,
        slices=slices,
        groups=groups,
        m=m,
        n=n,
        SLICES=at_once,
        COLUMNS=columns,
        **out.arguments(),
    )
