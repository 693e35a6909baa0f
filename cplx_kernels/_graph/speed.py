"""`speed_report`."""

import copy
import math
import statistics
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_map_only

from cplx_kernels._adapt.accelerate import accelerate, acceleration_report, restore
from cplx_kernels._adapt.evidence import check_model
from cplx_kernels._graph import notes
from cplx_kernels._graph.compiling import compile, compile_in_place
from cplx_kernels._graph.nodes import tensors_in

_UNTOUCHED = "untouched"
#: Each way, from the simplest, and what it does to a model.
_WAYS: dict[str, Callable[[Module], object]] = {
    _UNTOUCHED: lambda model: None,
    "ck.accelerate(model)": accelerate,
    "torch.compile(model)": compile_in_place,
    "ck.compile(model)": compile,
}
_SECONDS, _LEAST_ROUNDS = 2.0, 5
#: To be advised, a way must beat the simpler ones by this factor, and have at most this error.
_MARGIN, _MOST_ERROR = 1.05, 1e-2


class Way(NamedTuple):
    """One way to run the model."""

    name: str
    seconds: float = math.nan
    error: float = math.nan
    compile_seconds: float = math.nan
    failure: str = ""


@dataclass(frozen=True, repr=False)
class SpeedReport:
    """What `speed_report` found."""

    step: str
    ways: tuple[Way, ...]
    rewritten: tuple[str, ...]
    left: tuple[str, ...]
    advice: str

    def __repr__(self) -> str:
        lines = [f"{self.step:22}{'time':>12}{'speed-up':>10}{'error':>8}{'compiling':>11}"]
        for way in self.ways:
            ratio = self.ways[0].seconds / way.seconds
            error = "-" if math.isnan(way.error) else f"{way.error:.0e}"
            figures = (
                f"{1000 * way.seconds:9.2f} ms{ratio:9.2f}x{error:>8}{way.compile_seconds:9.0f} s"
            )
            lines.append(f"{way.name:22}{'  fails: ' + way.failure if way.failure else figures}")
        for title, texts in (("Rewritten", self.rewritten), ("Left", self.left)):
            lines += ["", f"{title}:", *(f"  {text}" for text in texts)] if texts else []
        return "\n".join([*lines, "", self.advice])


def _copy_of(model: Module) -> Module:
    # Torch refuses to copy a computed tensor, such as the weight that `weight_norm` leaves behind.
    held = tensors_in([list(vars(module).values()) for module in model.modules()])
    return restore(copy.deepcopy(model, {id(t): t.detach().clone() for t in held if not t.is_leaf}))


def _step_of(
    model: Module, args: Any, kwargs: Any, trains: bool
) -> Callable[[], list[list[Tensor]]]:
    """A call, with backward if it trains. It returns the outputs and the gradients."""

    def fresh(x: Tensor) -> Tensor:
        return x.detach().clone().requires_grad_(x.requires_grad)

    def step() -> list[list[Tensor]]:
        positional, named = tree_map_only(Tensor, fresh, (args, kwargs))
        with torch.set_grad_enabled(trains):
            outputs = tensors_in(model(*positional, **named))
        leaves = [
            x for x in (*model.parameters(), *tensors_in([positional, named])) if x.requires_grad
        ]
        tracked = [y for y in outputs if y.requires_grad]
        gradients: Any = []
        if tracked and leaves:
            model.zero_grad()
            # The loss is |y|^2 / 2.
            torch.autograd.backward(tracked, [y.detach() for y in tracked])
            gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in leaves]
        if any(y.is_cuda for y in outputs):
            torch.cuda.synchronize()
        return [outputs, gradients]

    return step


def _error(found: list[list[Tensor]], expected: list[list[Tensor]]) -> float:
    """The relative error of all the outputs, or of all the gradients, whichever is the larger."""

    def flat(tensors: list[Tensor]) -> Tensor:
        pieces = [t.detach().to_dense().flatten().to("cpu", torch.complex128) for t in tensors]
        return torch.cat(pieces)

    worst = 0.0
    for ours, theirs in zip(found, expected, strict=True):
        if theirs:
            a, b = flat(ours), flat(theirs)
            finite = b.isfinite()
            gap = (a[finite] - b[finite]).norm() / b[finite].norm().clamp_min(1e-300)
            worst = max(worst, gap.nan_to_num(math.inf, math.inf).item())
    return worst


def _timed(step: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = step()
    return time.perf_counter() - start, result


def _medians(steps: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    """The ways take turns, so that a busy machine slows them all alike."""
    times: dict[str, list[float]] = defaultdict(list)
    deadline = time.perf_counter() + _SECONDS
    while len(times[_UNTOUCHED]) < _LEAST_ROUNDS or time.perf_counter() < deadline:
        for name, step in steps.items():
            times[name].append(_timed(step)[0])
    return {name: statistics.median(samples) for name, samples in times.items()}


def _measured(model: Module, args: Any, kwargs: Any, trains: bool) -> tuple[Way, ...]:
    expected = _step_of(_copy_of(model), args, kwargs, trains)()
    if not expected[0]:
        raise ValueError("the model returns no tensor, alone or in a tuple, list or dict")
    ways, steps = {}, {}
    for name, apply in _WAYS.items():
        twin = _copy_of(model)
        try:
            with warnings.catch_warnings(action="ignore"):  # Those of what accelerate leaves.
                apply(twin)
            step = _step_of(twin, args, kwargs, trains)
            first, found = _timed(step)
            ways[name] = Way(name, error=_error(found, expected), compile_seconds=first)
            step()
            steps[name] = step
        except Exception as error:
            if name == _UNTOUCHED:
                raise
            ways[name] = Way(name, failure=notes.summary(error))
    is_random = ways[_UNTOUCHED].error > 1e-5
    for name, seconds in _medians(steps).items():
        gap = math.nan if is_random else ways[name].error
        ways[name] = Way(name, seconds, gap, max(ways[name].compile_seconds - seconds, 0))
    return tuple(ways.values())


def _advice(ways: tuple[Way, ...]) -> str:
    best = ways[0]
    for way in ways[1:]:
        if way.seconds * _MARGIN < best.seconds and not way.error > _MOST_ERROR:
            best = way
    line = f"Use: model = {best.name}" if best is not ways[0] else "Leave the model as it is."
    if math.isnan(ways[0].error):
        line += (
            "\nTwo runs of the model differ, as with dropout. To see the errors, call model.eval()."
        )
    return line


def _listed(found: list[notes.Note], rewritten: bool) -> tuple[str, ...]:
    lines = defaultdict(list)
    for note in found:
        if note.rewritten == rewritten:
            lines[note.text].append(note.line)
    return tuple(
        f"{len(places)} x " * (len(places) > 1) + text + f" ({places[0]})" * bool(places[0])
        for text, places in lines.items()
    )


def speed_report(model: Module, example_inputs: Any) -> SpeedReport:
    """Check and time each way of running a model, on this machine.

    It runs copies of the model untouched, accelerated, under `torch.compile` and under
    `ck.compile`. That takes two compilations. It also calls `torch.compiler.reset()`, so whatever
    you had compiled is compiled again on its next call.

    Args:
        model: it is not changed. In training mode a step is forward and backward, and in evaluation
            mode or under `torch.no_grad` it is forward alone.
        example_inputs: a tensor, a tuple of the model's arguments, or a dict of them by name.

    Returns:
        A report to print. Its `ways` each have a `name`, the `seconds` of a step, the relative
        `error` of outputs and gradients beside the untouched model's, `compile_seconds`, and a
        `failure` if that way raised. `rewritten` and `left` say what `ck.compile` did and did not
        do, and `advice` which line to use.

    Examples:
        >>> model, x = torch.nn.Linear(64, 64, dtype=torch.cfloat), torch.randn(8, 64) + 0j
        >>> with torch.compiler.set_stance("force_eager"):  # Only to keep this example quick.
        ...     report = ck.speed_report(model, x)
        >>> [way.name for way in report.ways if way.error < 1e-5]
        ['untouched', 'ck.accelerate(model)', 'torch.compile(model)', 'ck.compile(model)']
    """
    check_model(model)
    args = example_inputs
    kwargs: dict[str, Any] = {}
    if isinstance(args, Mapping):
        args, kwargs = (), dict(args)
    elif not isinstance(args, tuple | list):
        args = (args,)
    if isinstance(model, torch._dynamo.OptimizedModule):
        model = model._orig_mod
    trains = model.training and torch.is_grad_enabled()
    gpus = {t.device for t in (*model.parameters(), *tensors_in([args, kwargs])) if t.is_cuda}
    # A hit in that cache would skip the pass that says what it left.
    uncached = torch._functorch.config.patch(enable_autograd_cache=False)
    torch.compiler.reset()
    try:
        with notes.collected() as found, uncached, torch.random.fork_rng(gpus):
            ways = _measured(model, args, kwargs, trains)
    finally:
        torch.compiler.reset()
    taken = [entry for entry in acceleration_report(model) if entry.accelerated]
    found = [notes.Note(True, f"{entry.type}, by ck.accelerate") for entry in taken] + found
    step = "forward and backward" if trains else "forward"
    return SpeedReport(step, ways, _listed(found, True), _listed(found, False), _advice(ways))
