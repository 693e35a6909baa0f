"""`python -m cplx_kernels tune`: sweeps the products of some layers, and prints what won."""

import argparse
import json
import math
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from cplx_kernels._cli import environment
from cplx_kernels._cli.bench import cases, contention
from cplx_kernels._cli.bench.timing import interleave
from cplx_kernels.gpu import tuning, winners
from cplx_kernels.gpu.devices import device_at

STANDARD_SHAPES = [shape for shape in cases.DENSE + cases.GPU_ONLY if shape.flops < 1e12]


def _products(shape: cases.Shape, device: torch.device) -> Iterator[tuple[str, Tensor, Tensor]]:
    case = cases.Case(shape, "identity", "highest", False, device)
    x, w = case.x, case.parameters[0]
    yield "y", x, w
    dz = torch.randn((shape.m, shape.n), dtype=torch.complex64, device=device)
    if x.is_complex():
        yield "dx", dz, w.mT
    yield "dw", dz.mT, x.mT


def _lines(name: str, sweep: tuning.Sweep) -> Iterator[str]:
    for route, error, seconds in sweep.trials:
        if seconds is None:
            yield f"{name:24} WRONG {route}: error {error:.1e}"
    if (best := sweep.winner) and best.seconds:
        first = sweep.trials[0]
        gain = f", {first.seconds / best.seconds:.2f}x {first.route}" if first.seconds else ""
        yield f"{name:24} {best.route}: {best.seconds * 1e6:,.1f} us{gain * (best is not first)}"
    else:
        yield f"{name:24} void, so nothing is stored"


def run(options: argparse.Namespace) -> int:
    device = options.device
    index = torch.empty(0, device=device).get_device()
    timer = partial(interleave, device=device, seconds=options.seconds)
    print(environment.summary(device), flush=True)
    records, times = {}, []
    with torch.cuda.device(index):
        for shape in options.shape or STANDARD_SHAPES:
            for part, x, w in _products(shape, device):
                if part != "y" and not options.gradients:
                    break
                sweep = tuning.sweep(x, w, options.precision, part == "y", timer)
                tuning.keep(sweep, index)
                print(*_lines(f"{shape} {part}", sweep), sep="\n", flush=True)
                times += [trial.seconds for trial in sweep.trials]
                records[f"{shape} {part}"] = [
                    {**trial._asdict(), "route": str(trial.route)} for trial in sweep.trials
                ]
                if options.out:
                    setting = {**environment.describe(device), "precision": options.precision}
                    text = json.dumps({**setting, "results": records})
                    plain = json.loads(text, parse_constant=lambda _: None)  # JSON has no NaN
                    options.out.write_text(json.dumps(plain, indent=1) + "\n")
        if (folder := device_at(index).folder) and (folder / winners.FILE).exists():
            print(f"The winners are in {folder / winners.FILE}")
    if void := any(time is not None and math.isnan(time) for time in times):
        print(contention.NOTICE)
    return int(void or None in times)
