"""Interleaved timing: the contenders take turns, so that a noisy machine slows them all alike."""

import math
import statistics
import time
from collections.abc import Callable

import torch

from cplx_kernels._cli.bench import contention

Function = Callable[[], object]

_LEAST_ROUNDS = 5
#: A run that was disturbed is repeated once, since the cause may have been brief.
_ATTEMPTS = 2
#: A turn on the CPU repeats its call for this long, so that the clock's cost does not count.
_TURN_SECONDS = 0.005
#: Several times any GPU's L2.
_FLUSH_BYTES = 256 << 20


def _cpu_turn(function: Function) -> Callable[[], float]:
    def turn() -> float:
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < _TURN_SECONDS:
            function()
            calls += 1
        return elapsed / calls

    return turn


def _cuda_turn(function: Function, flush: torch.Tensor) -> Callable[[], float]:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def turn() -> float:
        flush.zero_()
        # An idle GPU makes the launches part of the time, as they are for a small eager call.
        torch.cuda.synchronize()
        start.record()
        function()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1000

    return turn


def captured(function: Function) -> Function:
    """The function as the replay of a CUDA graph."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        function()
    return graph.replay


def _medians(turns: dict[str, Callable[[], float]], seconds: float) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in turns}
    order, rounds, deadline = list(turns), 0, time.perf_counter() + seconds
    while rounds < _LEAST_ROUNDS or time.perf_counter() < deadline:
        for name in order:
            times[name].append(turns[name]())
        order, rounds = [*order[1:], order[0]], rounds + 1
    return {name: statistics.median(samples) for name, samples in times.items()}


def interleave(
    functions: dict[str, Function], device: torch.device, seconds: float
) -> dict[str, float]:
    """Each function's median time in seconds, over rounds that last about `seconds` in all.

    On a busy machine the times are void, and all are NaN. Print what follows from them with
    `results.figure`, and add `contention.NOTICE`.
    """
    if device.type == "cuda":
        flush = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device=device)
        turns = {name: _cuda_turn(function, flush) for name, function in functions.items()}
    else:
        turns = {name: _cpu_turn(function) for name, function in functions.items()}
    for _ in range(_ATTEMPTS):
        watch = contention.Watch(sleeps=device.type == "cuda")
        medians = _medians(turns, seconds)
        if watch.lost_share() <= contention.TOLERATED:
            return medians
    return dict.fromkeys(turns, math.nan)
