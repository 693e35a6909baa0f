"""Estimates how a training step scales to more threads than this machine has.

python -m bench.threads [--threads 16 64] [--only WORD]

The kernels plan for N threads, and one core runs the tasks in turn and times each. That schedule is
then replayed on N. Whatever lies between two sets of tasks counts as serial, torch's own ops too.
The replay ignores memory bandwidth, shared caches and NUMA, so its figures are estimates.
"""

import argparse
import heapq
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

import cplx_kernels as ck
from bench import stored
from cplx_kernels._runtime import backends

Step = Callable[[], object]
#: What waking the threads and waiting for the last is taken to cost, for each set of tasks.
FORK_SECONDS = 10e-6


class PerMode(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(128, 128, 16, 16, dtype=torch.complex64))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return ck.modewise_linear(x, self.weight)


def dense(features: int) -> nn.Module:
    return ck.nn.Linear(features, features, activation="relu")


def conv(*arguments: Any, **options: Any) -> Callable[[], nn.Module]:
    return partial(ck.nn.Conv2d, *arguments, **options)


IMAGE = (6, 32, 128, 128)
#: By its title, a layer and its input's shape.
CASES: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "product, 1024x1024x1024": (partial(dense, 1024), (1024, 1024)),
    "product, 16384x256x256": (partial(dense, 256), (16384, 256)),
    "grouped, 16384x4x64x64": (partial(ck.nn.GroupedLinear, 4, 64, 64), (16384, 4, 64)),
    "per mode, 16x128x128x256": (PerMode, (16, 128, 16, 16)),
    "convolution, 16x128x40x40": (conv(128, 128, 3, padding=1), (16, 128, 40, 40)),
    "convolution, 2x32x256x256, channels last": (conv(32, 32, 3, padding=1), (2, 32, 256, 256)),
    "convolution, strided": (conv(64, 128, (5, 2), (2, 1)), (8, 64, 32, 200)),
    "convolution, transposed": (partial(ck.nn.ConvTranspose2d, 64, 32, 4, 2, 1), (8, 64, 64, 64)),
    "convolution, one input": (conv(1, 32, 3, padding=1), (4, 1, 160, 160)),
    "batch norm": (partial(ck.nn.BatchNorm2d, 32, activation="relu"), IMAGE),
    "batch norm, channels last": (partial(ck.nn.BatchNorm2d, 32, activation="relu"), IMAGE),
    "group norm": (partial(ck.nn.GroupNorm, 4, 32), IMAGE),
    "layer norm, 4096 rows": (partial(ck.nn.LayerNorm, 768), (4096, 768)),
    "layer norm, 8 long rows": (partial(ck.nn.LayerNorm, (24, 128, 128)), (8, 24, 128, 128)),
    "max pool": (partial(ck.nn.MaxPool2d, 2), IMAGE),
    "max pool, channels last": (partial(ck.nn.MaxPool2d, 2), IMAGE),
}


def train(layer: nn.Module, x: torch.Tensor, grad: torch.Tensor) -> object:
    return torch.autograd.grad(layer(x), [x, *layer.parameters()], grad)


def steps(word: str, scale: int) -> Iterator[tuple[str, Step]]:
    for title, (build, shape) in CASES.items():
        if word in title:
            layer, x = build(), torch.randn(scale * shape[0], *shape[1:], dtype=torch.complex64)
            if "channels last" in title:
                x = x.contiguous(memory_format=torch.channels_last)
            yield title, partial(train, layer, x.requires_grad_(), torch.randn_like(layer(x)))


def makespan(seconds: Sequence[float], workers: int) -> float:
    """As `for_each_task` hands them out: a thread's own share first, and then the others'."""
    bounds = [len(seconds) * i // workers for i in range(workers + 1)]
    shares = [iter(seconds[a:b]) for a, b in itertools.pairwise(bounds)]
    queues = [itertools.chain(*shares[i:], *shares[:i]) for i in range(workers)]
    clocks, end = [(0.0, worker) for worker in range(workers)], 0.0
    while clocks:
        end, worker = heapq.heappop(clocks)
        if (task := next(queues[worker], None)) is not None:
            heapq.heappush(clocks, (end + task, worker))
    return end


def replayed(step: Step, threads: int, repeats: int) -> tuple[float, float]:
    """The step's seconds on so many threads, and the serial ones among them.

    Each stretch counts with its median time, since an interrupt would else decide the longest task.
    """
    assert backends.binding is not None
    runs = []
    for _ in range(repeats):
        backends.binding.plan_for_threads(threads)
        start, _, end = time.monotonic(), step(), time.monotonic()
        marks = backends.binding.plan_for_threads(0)
        times = [start, *(mark[0] for mark in marks), end]
        runs.append([b - a for a, b in itertools.pairwise(times)])
    serial, *stretches = map(statistics.median, zip(*runs, strict=True))
    parallel, tasks = 0.0, []
    for (_, task, workers), seconds in zip(marks, stretches, strict=True):
        if task >= 0:
            tasks.append(seconds)
        else:
            parallel += FORK_SECONDS + makespan(tasks, workers)
            serial, tasks = serial + seconds, []
    return serial + parallel, serial


def measured(step: Step, threads: int, repeats: int, clock: Callable[[], float]) -> float:
    torch.set_num_threads(threads)
    step()
    times = []
    for _ in range(repeats):
        start, _, end = clock(), step(), clock()
        times.append(end - start)
    torch.set_num_threads(1)
    return statistics.median(times)


def row(title: str, step: Step, options: argparse.Namespace) -> stored.Row:
    one, two = (measured(step, n, options.repeats, time.monotonic) for n in (1, 2))
    cells = [1e3 * one, replayed(step, 2, options.repeats)[0] / two]
    alone = replayed(step, 1, options.repeats)[0]
    for n in options.threads:
        seconds, serial = replayed(step, n, options.repeats)
        cells += [alone / (n * seconds), serial / seconds]
    if options.crowd:
        few, many = (
            measured(step, n, options.repeats, time.process_time) for n in (2, options.crowd)
        )
        cells.append(many / few)
    return title, *cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--threads", type=int, nargs="+", default=[16, 64])
    parser.add_argument("--only", default="", help="a word of the rows' titles")
    parser.add_argument("--scale", type=int, default=1, help="multiplies each batch")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--crowd", type=int, help="also run so many real threads; set OMP_WAIT_POLICY=passive"
    )
    parser.add_argument("--out", type=Path, help="a JSON file for the figures")
    options = parser.parse_args()
    columns = {"Step": "", "One thread, ms": "{:.0f}", "Two threads, replayed / real": "{:.2f}"}
    for n in options.threads:
        columns |= {f"Efficiency on {n}": "{:.0%}", f"Serial share on {n}": "{:.0%}"}
    if options.crowd:
        columns[f"Processor time, {options.crowd} threads / 2"] = "{:.2f}"
    stored.save(
        options.out, columns, (row(*each, options) for each in steps(options.only, options.scale))
    )


if __name__ == "__main__":
    main()
