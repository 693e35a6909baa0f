"""Runs every benchmark of the products, and writes results.json, tables.md and speedup.png."""

import argparse
import contextlib
import dataclasses
import json
import random
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import memory
import peak
import report
import torch
from doubles import DoubleCase, GramCase

import cplx_kernels as ck
from cplx_kernels._cli import environment
from cplx_kernels._cli.bench import contention
from cplx_kernels._cli.bench.cases import DENSE, GPU_ONLY, GROUPED, MODEWISE, Case, Shape
from cplx_kernels._cli.bench.results import measure, table, title
from cplx_kernels._cli.bench.timing import interleave
from cplx_kernels._runtime import backends

#: Shapes that suit the kernels badly: narrow, shallow, or with a weight too large to pack cheaply.
AWKWARD = tuple(
    Shape(*size, "awkward")
    for size in [(4096, 8, 8), (4096, 3, 3), (4096, 256, 10), (16, 1024, 1024), (1, 4096, 4096)]
)


def unlisted(count: int = 20) -> list[Shape]:
    """Seeded shapes from between the listed ones, which nothing was tuned on."""
    chance = random.Random(0)
    ranges = ((32, 8192), (32, 1024), (32, 1024))
    return [
        Shape(*(round(low * (high / low) ** chance.random()) for low, high in ranges), "unlisted")
        for _ in range(count)
    ]


@dataclasses.dataclass
class Section:
    name: str
    shapes: Sequence[Shape]
    activation: str = "relu"
    backward: bool = False
    baselines: Sequence[str] = ("native",)
    precision: str = "highest"
    cuda_graph: bool = False
    backend: str | None = None
    case: type[Case] = Case


def sections(device: torch.device, quick: bool) -> Iterator[Section]:
    on_gpu = device.type == "cuda"
    dense = DENSE + GPU_ONLY * on_gpu
    large = [shape for shape in dense if shape.group == "square"]
    baselines = ["native", "naive", "augmented"]
    if not quick:
        baselines += ["compiled"] + ["wrapper"] * (torch.__version__ >= "2.14")
    for backward in (False, True):
        yield Section("dense", dense, "relu", backward, baselines)
        yield Section("grouped", [GROUPED], "relu", backward)
        yield Section("per mode", [MODEWISE], "identity", backward)
        if on_gpu:
            small = [shape for shape in dense if shape.group in ("paper", "latency")]
            yield Section("small", small, "relu", backward, cuda_graph=True)
            tall = [shape for shape in dense if shape.group == "tall"]
            yield Section("tall", tall, "relu", backward, cuda_graph=True)
    yield Section("dense", dense, "tanh")
    for precision in ("high", "medium"):
        yield Section("square", large, precision=precision)
    if quick:
        return
    for activation in ("modrelu", "cardioid", "gabor"):
        yield Section("dense", dense, activation, backward=True)
    yield Section("awkward", AWKWARD)
    for backward in (False, True):
        yield Section("unlisted", unlisted(), backward=backward)
    for activation in ("relu", "tanh"):
        yield Section("complex128", dense, activation, case=DoubleCase)
    yield Section("complex128 `o @ o.mH`", [Shape(256, 10753, 256)], "identity", case=GramCase)
    if not on_gpu and "cpu-avx2" in backends.cpu_backends()[1:]:
        yield Section("dense", dense, backend="cpu-avx2")


def run(section: Section, device: torch.device, seconds: float) -> dict:
    rows = []
    with backends.forced(section.backend) if section.backend else contextlib.nullcontext():
        for shape in section.shapes:
            case = section.case(
                shape, section.activation, section.precision, section.backward, device
            )
            rows.append(measure(case, section.baselines, seconds, section.cuda_graph))
    print(f"\n{section.name}: {title(rows[0])}\n\n{table(rows)}", flush=True)
    return {"name": section.name, "rows": [dataclasses.asdict(row) for row in rows]}


def batch_scaling(device: torch.device) -> dict[str, float]:
    """Seconds of a forward pass at a long batch and at a tenth of it."""
    calls = {
        str(shape): Case(shape, "relu", "highest", False, device).call("ours")
        for shape in (Shape(16384, 256, 256), Shape(163840, 256, 256))
    }
    return interleave(calls, device, seconds=4)


def subnormal_cost(device: torch.device) -> dict[str, float]:
    """Seconds of one of WIRE's products on normal values, and on what torch makes of its Gabor."""
    case = Case(Shape(8192, 256, 256), "identity", "highest", False, device)
    z = 0.3 * case.x
    inputs = {"normal": z, "gabor": torch.exp(20j * z - (30 * z).abs().square())}
    calls = {name: partial(ck.linear, x, *case.parameters) for name, x in inputs.items()}
    return interleave(calls, device, seconds=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="folder for the results")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--seconds", type=float, default=1.0, help="least time spent on a row")
    parser.add_argument("--quick", action="store_true", help="the main tables, without compiling")
    options = parser.parse_args()
    device = torch.device(options.device)
    options.out.mkdir(parents=True, exist_ok=True)

    print(environment.summary(device))
    results = {"format": 1, "environment": environment.describe(device), "sections": []}

    def save() -> None:
        # JSON has no NaN, so a void time is null.
        plain = json.loads(json.dumps(results), parse_constant=lambda _: None)
        (options.out / "results.json").write_text(json.dumps(plain) + "\n")

    for section in sections(device, options.quick):
        results["sections"].append(run(section, device, options.seconds))
        save()
    if device.type == "cpu" and not options.quick:
        results["peak_gflops"] = peak.gflops()
        results["batch_scaling_seconds"] = batch_scaling(device)
        results["subnormal_seconds"] = subnormal_cost(device)
        results["peak_bytes"] = memory.measure_all()
        save()
    if not report.write(options.out):
        raise SystemExit(contention.NOTICE)


if __name__ == "__main__":
    main()
