"""Times odd and random convolutions against torch's, to find shapes on which ours are slower."""

import argparse
import math
import random
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

import cplx_kernels as ck
from cplx_kernels._cli import environment
from cplx_kernels._cli.bench.results import figure
from cplx_kernels._cli.bench.timing import interleave

CPU = torch.device("cpu")
#: Below this, in seconds, torch's time is mostly that of the call.
SHORT = 1e-4


@dataclass(frozen=True)
class Layer:
    input: tuple[int, ...]
    weight: tuple[int, ...]
    options: dict = field(default_factory=dict)
    transposed: bool = False
    channels_last: bool = False

    def __str__(self) -> str:
        shapes = ("x".join(map(str, shape)) for shape in (self.input, self.weight))
        flags = ["transposed"] * self.transposed + ["channels last"] * self.channels_last
        return ", ".join([*shapes, *(f"{k} {v}" for k, v in self.options.items()), *flags])

    def calls(self, backward: bool) -> dict[str, Callable[[], tuple[Tensor, ...]]]:
        x, weight = (torch.randn(s, dtype=torch.complex64) for s in (self.input, self.weight))
        if self.channels_last:
            x = x.movedim(1, -1).contiguous().movedim(-1, 1)
        leaves = [t.requires_grad_(backward) for t in (x, weight)]
        name = f"conv{'_transpose' * self.transposed}{x.dim() - 2}d"
        grad = torch.randn_like(getattr(ck, name)(*leaves, **self.options))

        def call(module: object) -> tuple[Tensor, ...]:
            y = getattr(module, name)(*leaves, **self.options)
            return torch.autograd.grad(y, leaves, grad) if backward else (y,)

        return {"torch": lambda: call(F), "ours": lambda: call(ck)}


#: Windows that span most of an axis, long strides, depthwise layers and single frames.
ODD = (
    Layer((8, 16, 1), (16, 1, 4096), transposed=True),
    Layer((1, 1, 16384), (8, 1, 16384)),
    Layer((16, 1, 50, 300), (32, 1, 3, 300)),
    Layer((4, 8, 257, 50), (16, 8, 257, 1)),
    Layer((64, 16, 5, 5), (120, 16, 5, 5)),
    Layer((32, 100, 1, 1), (100, 256, 4, 4), transposed=True),
    Layer((4, 1, 16000), (201, 1, 400), {"stride": 160}),
    Layer((4, 201, 98), (201, 1, 400), {"stride": 160}, transposed=True),
    Layer((8, 768, 7, 7), (768, 1, 7, 7), {"padding": 3, "groups": 768}),
    Layer((2, 64, 32, 32), (64, 1, 31, 31), {"padding": 15, "groups": 64}, channels_last=True),
    Layer((2, 256, 14, 14), (256, 1, 31, 31), {"padding": 15, "groups": 256}, channels_last=True),
    Layer((1, 256, 3), (256, 256, 3)),
)


def random_layers(seed: int) -> Iterator[Layer]:
    """Every other one has windows, strides and dilations of any size."""
    rng = random.Random(seed)

    def between(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    def axis(longest: int, odd: bool) -> tuple[int, ...]:
        wide = between(1 if odd else 4, longest)
        taps = rng.choice([between(1, wide), between(1, 9), wide] if odd else [1, 2, 3, 3, 3, 5, 7])
        stride = rng.choice([1, 1, between(1, taps), between(1, 4)] if odd else [1, 1, 2])
        dilation = rng.choice([1, 1, 1, between(1, 16) if odd else 2])
        padding = rng.choice([0, (taps - 1) * dilation // 2])
        narrow = (wide + 2 * padding - dilation * (taps - 1) - 1) // stride + 1
        return wide, narrow, taps, stride, padding, dilation

    while True:
        odd, rank, transposed = rng.random() < 0.5, rng.choice([1, 2, 2, 3]), rng.random() < 0.3
        axes = [axis((20000, 300, 40)[rank - 1], odd) for _ in range(rank)]
        wide, narrow, taps, *window = zip(*axes, strict=True)
        batch, groups = between(1, 64), rng.choice([1, 1, 1, 1, 1, between(2, 16)])
        inputs, outputs = between(1, 512), between(1, 512)
        if rng.random() < 0.15:
            groups, inputs, outputs = between(2, 1024), 1, rng.choice([1, 1, 1, 2])
        weights = groups * inputs * outputs * math.prod(taps)
        pixels = batch * groups * (inputs * math.prod(wide) + outputs * math.prod(narrow))
        if min(narrow) < 1 or batch * math.prod(narrow) * weights > 1e8 or pixels + weights > 1e6:
            continue
        named = zip(("stride", "padding", "dilation"), window, (1, 0, 1), strict=True)
        options = {name: value for name, value, plain in named if set(value) != {plain}}
        yield Layer(
            (batch, groups * outputs, *narrow) if transposed else (batch, groups * inputs, *wide),
            (groups * outputs, inputs, *taps),
            options | ({"groups": groups} if groups > 1 else {}),
            transposed,
            rank > 1 and rng.random() < 0.5,
        )


def times(layer: Layer, backward: bool, seconds: float) -> dict[str, float]:
    calls = layer.calls(backward)
    for right, found in zip(calls["torch"](), calls["ours"](), strict=True):
        if not (found - right).norm() <= 1e-4 * right.norm():
            raise SystemExit(f"{layer} differs from torch's")
    return interleave(calls, CPU, seconds)


def table(rows: list[tuple[Layer, bool, dict[str, float]]]) -> str:
    lines = ["| Input, weight | Pass | Torch, us | Ours, us | Speed-up |", "|---|---|---|---|---|"]
    for layer, backward, t in rows:
        cells = [figure(1e6 * t[name], "{:,.0f}") for name in ("torch", "ours")]
        cells.append(figure(t["torch"] / t["ours"], "{:.2f}x"))
        lines.append(
            f"| {layer} | {'with backward' if backward else 'forward'} | {' | '.join(cells)} |"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="folder for odd_convolutions.md")
    parser.add_argument("--layers", type=int, default=300, help="how many to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=0.05, help="least time spent on a row")
    options = parser.parse_args()

    odd = [(c, b, times(c, b, options.seconds)) for c in ODD for b in (False, True)]
    # The layers take turns to run forward only, and with backward.
    drawn = zip(range(options.layers), random_layers(options.seed), strict=False)
    rows = [(c, i % 2 == 1, times(c, i % 2 == 1, options.seconds)) for i, c in drawn]
    void = sum(math.isnan(t["torch"]) for *_, t in rows)
    rows = [row for row in rows if row[2]["torch"] > SHORT]
    rows.sort(key=lambda row: row[2]["torch"] / row[2]["ours"])
    ratios = [t["torch"] / t["ours"] for *_, t in rows]
    text = (
        f"# Odd convolutions\n\nWritten by `bench/odd_convolutions.py`. {environment.summary(CPU)}."
        f"\n\n{table(odd)}\n\n## Random layers\n\nOf {options.layers} layers from seed "
        f"{options.seed}, {void} met a busy machine and {len(rows)} took torch over "
        f"{1e6 * SHORT:.0f} us. On those the geometric mean of the speed-up is "
        f"{statistics.geometric_mean(ratios):.2f}x, and {sum(r < 1 for r in ratios)} are slower "
        f"than torch's. These are the worst.\n\n{table(rows[:8])}\n"
    )
    print(text)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "odd_convolutions.md").write_text(text)


if __name__ == "__main__":
    main()
