"""Every route on a card is compared with the CPU in complex128, before its first use.

Compilers and vendors' libraries have bugs, and no test of ours has seen this card. A route in
torch's own ops joins with `checked`. A Triton plan joins with a probe: see `gpu/probes.py`.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from cplx_kernels._runtime.checks import ERROR_LIMITS
from cplx_kernels._runtime.tracing import constant_when_compiled

Function = Callable[..., Any]
Route = TypeVar("Route", bound=Function)

#: The types of device whose routes are checked.
CARDS = ("cuda",)
#: A vendor's library may round to TF32, which is no fault.
_LIMIT = ERROR_LIMITS["medium"]
#: What has given way to another route in this process, and the warning that said so.
lost: dict[str, str] = {}
_verdicts: dict[Hashable, Any] = {}


class Random(NamedTuple):
    """Stands for a tensor of normal values in a small call."""

    shape: tuple[int, ...]
    dtype: torch.dtype = torch.complex64
    #: None is 1. torch.compile would make a default number symbolic.
    scale: float | None = None
    channels_last: bool = False
    requires_grad: bool = True

    def drawn(self, generator: torch.Generator) -> Tensor:
        values = torch.randn(self.shape, dtype=self.dtype, device="cpu", generator=generator)
        if self.channels_last:
            values = values.movedim(1, -1).contiguous().movedim(-1, 1)
        return ((self.scale or 1) * values).requires_grad_(self.requires_grad)


def widened(value: Any) -> Any:
    """A floating-point tensor on the CPU in double precision. Anything else stays as it is."""
    if not isinstance(value, Tensor):
        return value
    inexact = value.is_complex() or value.is_floating_point()
    return value.cpu().to(torch.promote_types(value.dtype, torch.double) if inexact else None)


def error_of(found: Any, expected: Any) -> float:
    """The largest relative error among some tensors, in norm or in one element. It may be NaN."""
    errors = []
    for actual, truth in zip(found, expected, strict=True):
        size, error = (t.detach().abs().double() for t in (truth, widened(actual) - truth))
        errors += [error.norm() / (size.norm() + 1e-300), error.max() / (2 * size.max() + 1e-300)]
    return float(torch.stack(errors).max())


def compare(route: Function, exact: Function, call: tuple[Any, ...], device: torch.device) -> float:
    """The error of a route's results and the first one's gradients, against `exact` widened."""
    generator = torch.Generator().manual_seed(0)
    drawn = [each.drawn(generator) if isinstance(each, Random) else each for each in call]
    narrow = [each.to(device) if isinstance(each, Tensor) else each for each in drawn]
    wide = [widened(each) for each in drawn]
    found, expected = tree_leaves(route(*narrow)), tree_leaves(exact(*wide))
    if expected[0].requires_grad:
        grad = Random(found[0].shape, found[0].dtype, requires_grad=False).drawn(generator)
        for results, arguments in (found, narrow), (expected, wide):
            inputs = [each for each in arguments if isinstance(each, Tensor) and each.requires_grad]
            results += torch.autograd.grad(results[0], inputs, grad.to(results[0]))
    return error_of(found, expected)


def _capturing(device: torch.device) -> bool:
    if device.type != "cuda" or not torch.cuda.is_initialized():
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


def verdict(key: Hashable, device: torch.device, check: Callable[[], Any]) -> Any:
    """What `check` first returned for this key. None if it is yet to run, during a graph's capture.

    It runs in a new thread, where none of the caller's modes apply: inference mode, autocast,
    torch.func, fake tensors, tracers and hooks on saved tensors.
    """

    def apart() -> Any:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        # The thread that waits for this one may be autograd's own for the device.
        with torch.autograd.set_multithreading_enabled(False):
            return check()

    if key not in _verdicts and not _capturing(device):
        with ThreadPoolExecutor(1) as pool:
            _verdicts.setdefault(key, pool.submit(apart).result())
    return _verdicts.get(key)


def warn_once(name: str, message: str) -> None:
    message = f"cplx_kernels: {name} {message}."
    if lost.setdefault(name, message) is message:
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def checked(name: str, example: Function, *plainer: Function) -> Callable[[Route], Route]:
    """Decorates a function that returns tensors. Its first argument gives the device.

    Args:
        name: what the warning calls it.
        example: takes the function's arguments, and returns those of a small call of their kind,
            with `Random` for each tensor. Each distinct example is checked once on each card. It
            must hold constants only, and no size that torch.compile could make symbolic.
        plainer: other functions for the same job. If the decorated one is wrong, the first of these
            that is right takes its calls. If none is, they are computed on the CPU.
    """

    def decorate(route: Route) -> Route:
        def on_cpu(*arguments: Any) -> Any:
            first = arguments[0]

            def restored(y: Tensor) -> Tensor:
                if y.is_complex():
                    y = y.to(torch.promote_types(first.dtype, torch.complex64))
                return (y.to(first.real.dtype) if y.is_floating_point() else y).to(first.device)

            return tree_map(restored, route(*[widened(each) for each in arguments]))

        routes: list[Function] = [route, *plainer, on_cpu]

        def fault_of(candidate: Function, call: tuple[Any, ...], device: torch.device) -> str:
            try:
                error = compare(candidate, route, call, device)
            except torch.OutOfMemoryError:
                raise
            except Exception as cause:
                with contextlib.suppress(Exception):
                    compare(on_cpu, route, call, device)
                    return f"it raised an error on a small probe: {cause}"
                return ""  # The CPU refuses it too, so the caller's own arguments are at fault.
            return "" if error <= _LIMIT else f"it is off by {error:.1e} on a small probe"

        @constant_when_compiled
        def choose(device: torch.device, call: tuple[Any, ...]) -> int:
            if device.type == "cuda" and not torch.cuda.device_count():
                return 0  # Fake tensors, on a machine with no card.
            faults = []
            for each in routes[:-1]:
                check = functools.partial(fault_of, each, call, device)
                fault = verdict((each, device, call), device, check)
                if fault is None:
                    warn_once("a CUDA graph", f"holds {name} unchecked: run a step before capture")
                if not fault:
                    break
                faults.append(fault)
            if faults:
                other = "the CPU" if routes[len(faults)] is on_cpu else "a plainer route"
                cause = f"so {other} stands in, more slowly: {faults[0]}"
                warn_once(name, f"cannot be used on {device}, {cause}")
            return len(faults)

        @functools.wraps(route)
        def trusted(*arguments: Any) -> Any:
            device = arguments[0].device
            index = choose(device, example(*arguments)) if device.type in CARDS else 0
            return routes[index](*arguments)

        return cast(Route, trusted)

    return decorate
