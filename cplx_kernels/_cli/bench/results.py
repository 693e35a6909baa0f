"""Measures a case into a row of results, and prints rows as a table."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from cplx_kernels._cli.bench.cases import Case
from cplx_kernels._cli.bench.contention import NOTICE
from cplx_kernels._cli.bench.timing import Function, captured, interleave
from cplx_kernels._runtime.backends import backend_for
from cplx_kernels._runtime.checks import ERROR_LIMITS

#: Room for what an activation makes of the product's error.
_ACTIVATION_GAIN = 4
_BASELINES = {
    "native": "torch's own complex layer, then the activation",
    "naive": "four real layers on the parts (two for a real input), then the activation",
    "augmented": "one real layer of twice the width, then the activation",
}


class WrongResultError(RuntimeError):
    """A contender computed something else, so its time would mean nothing."""


@dataclass
class Row:
    shape: str
    group: str
    activation: str
    precision: str
    backward: bool
    backend: str
    cuda_graph: bool
    flops: int
    #: By contender. The times are NaN if the machine was busy. The error is the output's relative
    #: Frobenius error against complex128.
    seconds: dict[str, float]
    errors: dict[str, float]

    def speedup(self, baseline: str) -> float:
        """Over a baseline, or over the fastest of them if that is "best"."""
        others = {name: time for name, time in self.seconds.items() if name != "ours"}
        return {**others, "best": min(others.values())}[baseline] / self.seconds["ours"]

    @property
    def void(self) -> bool:
        return math.isnan(self.seconds["ours"])

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds["ours"] / 1e9


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    error = torch.linalg.vector_norm(actual.detach() - expected.detach())
    return float(error / torch.linalg.vector_norm(expected.detach()).clamp(min=1e-300))


def measure(case: Case, baselines: Sequence[str], seconds: float, cuda_graph: bool = False) -> Row:
    """Check every contender's output, then time them all in one interleaved run."""
    if case.device.type == "cuda":
        # Torch's products get the tensor cores wherever ours are allowed less than float32.
        tf32 = case.precision != "highest"
        for settings in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):  # type: ignore[attr-defined]
            settings.fp32_precision = "tf32" if tf32 else "ieee"
    calls = {name: case.call(name) for name in ("ours", *baselines)}
    rows, exact = case.exact_rows()
    errors = {name: relative_error(call()[0][rows], exact) for name, call in calls.items()}
    for name, error in errors.items():
        if not error <= _ACTIVATION_GAIN * ERROR_LIMITS[case.precision]:
            raise WrongResultError(f"{name} is off by {error:.1e} at {case.shape}")
    timed: dict[str, Function] = {n: captured(c) if cuda_graph else c for n, c in calls.items()}
    products = 1 + case.backward * (1 + case.x.requires_grad)
    return Row(
        str(case.shape),
        case.shape.group,
        case.activation.name,
        case.precision,
        case.backward,
        backend_for(case.x),
        cuda_graph,
        products * case.shape.flops,
        interleave(timed, case.device, seconds),
        errors,
    )


def mean_speedup(rows: Sequence[Row], baseline: str) -> float:
    return statistics.geometric_mean(row.speedup(baseline) for row in rows)


def figure(value: float, form: str) -> str:
    """A figure that rests on times, in a form such as "{:.2f}x"."""
    return "void" if math.isnan(value) else form.format(value)


def title(row: Row) -> str:
    passes = "forward plus backward" if row.backward else "forward"
    launch = ", in a CUDA graph" if row.cuda_graph else ""
    return f"{row.activation}, {passes}, {row.precision} precision, on {row.backend}{launch}"


def legend(baselines: Sequence[str]) -> str:
    """What the columns of a table mean."""
    meanings = {name: _BASELINES[name] for name in baselines}
    meanings["vs"] = "that baseline's time divided by ours, so more is better"
    meanings["error"] = "of our output against complex128, relative, in the Frobenius norm"
    return "\n".join(f"{name:11}{meaning}" for name, meaning in meanings.items())


def table(rows: Sequence[Row]) -> str:
    """A Markdown table that lines up in a terminal too. The ratios are our speed-ups."""
    baselines = [name for name in rows[0].seconds if name != "ours"]
    baselines += ["best"] * (len(baselines) > 2)
    label = "layer" if " to " in rows[0].shape else "M x K x N"
    lines = [[label, "ours, us", "GFLOP/s", "error", *(f"vs {name}" for name in baselines)]]
    for row in rows:
        figures = [
            figure(row.seconds["ours"] * 1e6, "{:,.1f}"),
            figure(row.gflops, "{:,.0f}"),
            f"{row.errors['ours']:.1e}",
            *(figure(row.speedup(name), "{:.2f}x") for name in baselines),
        ]
        lines.append([row.shape, *figures])
    if len(rows) > 1:
        means = (figure(mean_speedup(rows, name), "{:.2f}x") for name in baselines)
        lines.append(["geometric mean", "", "", "", *means])
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    text = "\n".join(
        f"| {' | '.join([label.ljust(first), *map(str.rjust, cells, widths)])} |"
        for label, *cells in lines
    )
    return f"{text}\n\n{NOTICE}" if any(row.void for row in rows) else text
