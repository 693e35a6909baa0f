"""Sweep routes, tiles and K slices on a GPU, and show where the rule in `gpu/tiles.py` is off.

    python -m bench.gpu_tune [--shape M,K,N]... [--precision P] [--gradients] [--out FILE]

Times are medians of CUDA-graph replays with L2 flushed, so they include packing and leave out
Python. Each candidate's result is checked first.
"""

import argparse
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import triton
from torch import Tensor
from triton.runtime.errors import OutOfResources

from cplx_kernels.gpu import direct, packed, tiles
from cplx_kernels.gpu.launch import Chip, current_chip
from cplx_kernels.gpu.problem import Operand, Output, form_of, sizes
from cplx_kernels.gpu.tiles import Form, Plan, Tile

SHAPES = ["1,256,256", "128,207,207", "16384,64,64", "65536,181,181"]
SHAPES += [f"{size},{size},{size}" for size in (512, 1024, 2048, 4096)]
LIMITS = {"highest": 2e-6, "high": 1e-3, "medium": 5e-3}
DIRECT_TILES = [
    tiles.SMALL,
    Tile(16, 32, 128, 4, 3),
    Tile(32, 32, 64, 4, 3),
    tiles.MEDIUM,
    Tile(64, 64, 32, 4, 2),
    Tile(64, 128, 32, 8, 3),
    tiles.LARGE,
    Tile(128, 64, 32, 8, 2),
]
PACKED_TILES = [
    Tile(64, 128, 64, 4, 4),
    Tile(128, 64, 32, 8, 4),
    Tile(128, 64, 64, 8, 4),
    Tile(128, 128, 32, 8, 5),
    Tile(128, 128, 64, 8, 3),
    Tile(128, 128, 64, 8, 4),
    Tile(128, 256, 64, 8, 3),
    Tile(128, 256, 64, 8, 4),
]


def candidates(m: int, n: int, k: int, form: Form, precision: str, chip: Chip) -> Iterator[Plan]:
    """Every tile of the routes that could win, whole and with K split to fill the chip."""
    plans = []
    if m * n * k <= 16 * tiles.PACKING_PAYS:
        plans += [Plan(tiles.DIRECT[precision], tile) for tile in DIRECT_TILES]
    if m * n * k >= tiles.PACKING_PAYS // 16:
        plans += [
            Plan(tiles.PACKED[precision], tile._replace(tma=tma))
            for tile in PACKED_TILES
            for tma in ([False, True] if chip.capability >= 90 else [False])
            if precision != "highest" or tile.columns <= 128  # three accumulators must fit
        ]
    for plan in plans:
        filling = chip.processors // plan.tile.needed(m, n, form)
        for slices in sorted({1, filling, 2 * filling}):
            if slices == 1 or 1 < slices <= k // 64:
                yield plan._replace(slices=slices)


def microseconds(call: Callable[[], None], repeats: int = 15) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    flush = torch.empty(2**28, dtype=torch.uint8, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(repeats)]
    for start, end in events:
        flush.zero_()
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return 1000 * statistics.median(start.elapsed_time(end) for start, end in events)


def sweep(
    x: Tensor, w: Tensor, precision: str, timer: Callable[..., float] = microseconds
) -> list[dict[str, Any]]:
    """A record for each plan that fits the chip, the rule's choice first."""
    left, right = Operand(x, 1.0), Operand(w, 1.0)
    out = Output(x.new_empty((len(x), len(w))))
    form, chip = form_of(left, right, out), current_chip()
    groups, m, n, k = sizes(left, right)
    want = x.cdouble() @ w.cdouble().mT
    rule = tiles.choose(groups, m, n, k, form, precision, out.activation, chip)
    records = []
    for plan in dict.fromkeys([rule, *candidates(m, n, k, form, precision, chip)]):
        route = packed if plan.scheme == tiles.PACKED[precision] else direct

        def call(plan: Plan = plan, run: Any = route.run) -> None:
            run(left, right, out, form, plan)

        out.y.fill_(math.nan)
        try:
            call()
        except OutOfResources:
            continue
        error = ((out.y - want).norm() / want.norm()).item()
        record = {"scheme": plan.scheme, **plan.tile._asdict(), "slices": plan.slices}
        records.append({**record, "error": error, "microseconds": timer(call)})
    return records


def _describe(record: dict[str, Any]) -> str:
    text = "{scheme} {rows}x{columns}x{depth} w{warps} s{stages} /{slices}".format(**record)
    return f"{text + ' tma' * record['tma']:34}{record['microseconds']:9.1f} us"


def _shape(text: str) -> tuple[int, ...]:
    parts = text.split(",")
    if len(parts) != 3 or not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise argparse.ArgumentTypeError(f"need three positive sizes M,K,N, but got {text!r}")
    return tuple(map(int, parts))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shape", type=_shape, action="append", metavar="M,K,N")
    parser.add_argument("--precision", choices=LIMITS, default="highest")
    parser.add_argument("--gradients", action="store_true", help="sweep dx and dw as well")
    parser.add_argument("--out", type=Path, help="write every measurement here, as JSON")
    options = parser.parse_args()
    if not torch.cuda.is_available() or triton.knobs.runtime.interpret:
        parser.error("tuning needs a CUDA device, and TRITON_INTERPRET unset")

    results, wrong = {}, 0
    for m, k, n in options.shape or map(_shape, SHAPES):
        x, w, dz = (
            torch.randn(shape, dtype=torch.complex64, device="cuda")
            for shape in ((m, k), (n, k), (m, n))
        )
        products = {"y": (x, w)}
        if options.gradients:
            products |= {"dx": (dz, w.mT), "dw": (dz.mT, x.mT)}
        for product, operands in products.items():
            name = f"{m}x{k}x{n} {product}"
            records = results[name] = sweep(*operands, options.precision)
            right = [record for record in records if record["error"] < LIMITS[options.precision]]
            for record in (record for record in records if record not in right):
                print(f"{name:22} WRONG {_describe(record)}  error {record['error']:.1e}")
                wrong += 1
            best = min(right or records, key=lambda record: record["microseconds"])
            loss = records[0]["microseconds"] / best["microseconds"]
            mark = "  <- the rule is off" if loss > 1.05 else ""
            both = f"rule {_describe(records[0])}  best {_describe(best)}"
            print(f"{name:22} {both} {loss:5.2f}x{mark}")
    if options.out:
        versions = {"torch": torch.__version__, "triton": triton.__version__}
        setting = {"device": torch.cuda.get_device_name(), "precision": options.precision}
        options.out.write_text(json.dumps({**setting, **versions, "results": results}, indent=1))
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
