"""Comparing our function with the `forward` that it would stand in for, on twins of the module.

A class is known by its name, but another release of its library may compute something else.
"""

import copy
import functools
import random
import sys
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils._pytree import tree_map_only

from cplx_kernels._adapt.classes import base_class, class_with
from cplx_kernels._adapt.evidence import Unsafe

#: Takes a twin of the module, and the arguments of its `forward`.
Forward = Callable[..., Any]
#: The arguments of each call.
Probes = list[tuple[Any, ...]]
#: This tells formulas apart, not roundings.
_TOLERANCE = 1e-3


def difference(found: Tensor, right: Tensor, tolerance: float) -> str | None:
    """How two tensors differ, if by more than this fraction of the largest finite element."""
    if (found.shape, found.dtype) != (right.shape, right.dtype):
        return f"is {found.dtype} {tuple(found.shape)}, not {right.dtype} {tuple(right.shape)}"
    if not right.numel():
        return None
    inexact = right.is_floating_point() or right.is_complex()
    limit = tolerance * right.abs().nan_to_num(0, 0).max().item() if inexact else 0
    if torch.allclose(found, right, rtol=0, atol=limit, equal_nan=True):
        return None
    return f"moves by {(found - right).abs().max().item():.2g}" if inexact else "has other values"


@contextmanager
def same_random_state(devices: set[torch.device]) -> Iterator[None]:
    """Afterwards torch's generators of these devices, Python's and numpy's are as they were."""
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(random.setstate, random.getstate())
        if numpy_random := sys.modules.get("numpy.random"):
            stack.callback(numpy_random.set_state, numpy_random.get_state())
        for device in devices:
            if device.type not in ("cpu", "meta"):
                generators = torch.get_device_module(device)
                stack.callback(generators.set_rng_state, generators.get_rng_state(device), device)
        yield


def _drawn_like(parameter: Tensor) -> Parameter:
    """Fresh values, since trained or initial ones can hide a fault, as a zero bias does."""
    if not (parameter.is_floating_point() or parameter.is_complex()):
        return Parameter(_on_cpu(parameter), requires_grad=False)
    values = torch.randn(parameter.shape, dtype=parameter.dtype) * 0.5
    if parameter.dim() > 1 and parameter.numel():
        values *= (len(values) / values.numel()) ** 0.5
    # A scale or a variance may have to stay positive.
    positive = not (parameter.is_complex() or parameter.is_meta) and bool((parameter > 0).all())
    return Parameter(values.abs() if positive else values)


def _on_cpu(tensor: Tensor) -> Tensor:
    found = torch.zeros(tensor.shape, dtype=tensor.dtype)
    return found if tensor.is_meta else found.copy_(tensor.detach())


def _twin(module: Module) -> Module:
    """A module of the same form on the CPU: with random parameters, no hooks, and unaccelerated."""
    twin: Module = object.__new__(class_with(module, base_class(module)))
    state = vars(twin)
    for name, value in vars(module).items():
        if name.endswith(("_hooks", "_with_kwargs", "_always_called")):
            state[name] = type(value)()
        elif isinstance(value, Tensor):
            state[name] = _on_cpu(value)
        elif name not in ("forward", "_compiled_call_impl"):
            state[name] = copy.copy(value) if isinstance(value, dict | list | set) else value
    for store, make in (("_parameters", _drawn_like), ("_buffers", _on_cpu), ("_modules", _twin)):
        state[store] = {k: None if v is None else make(v) for k, v in state[store].items()}
    for name, buffer in twin._buffers.items():
        if name.startswith("running_") and buffer is not None:
            buffer.zero_()  # The probe's own statistics are small, so that eps counts.
    return twin


def _record(twin: Module, forward: Forward, arguments: tuple[Any, ...]) -> dict[str, Tensor | None]:
    """Everything that one forward and backward pass gives."""
    x, *rest = tree_map_only(Tensor, Tensor.clone, arguments)
    inputs = {name: p for name, p in twin.named_parameters() if p.requires_grad}
    if x.is_floating_point() or x.is_complex():
        inputs["the input"] = x.requires_grad_()
    y = forward(twin, x.clone(), *rest)
    if not isinstance(y, Tensor):
        raise Unsafe(f"on the probe, the result is {type(y).__name__} and not a tensor")
    grad = torch.randn(y.shape, dtype=y.dtype)
    gradients = torch.autograd.grad(y, list(inputs.values()), grad, allow_unused=True)
    return {
        "the output": y.detach(),
        **{f"the gradient of {name}": g for name, g in zip(inputs, gradients, strict=True)},
        **{name: buffer.detach().clone() for name, buffer in twin.named_buffers()},
    }


def _history(module: Module, forward: Forward, probes: Probes) -> list[dict[str, Tensor | None]]:
    """Running statistics need two training steps to show their rule, and then evaluation."""
    torch.default_generator.manual_seed(1)
    twin = _twin(module)
    modes = (True, True, False) if next(twin.buffers(), None) is not None else (True, False)
    return [_record(twin.train(mode), forward, probe) for mode in modes for probe in probes]


@contextmanager
def apart() -> Iterator[None]:
    """For around all probing: it runs in the plain mode whatever the caller's, with no trace."""
    with (
        same_random_state(set()),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        torch.device("cpu"),
    ):
        torch.default_generator.manual_seed(0)
        yield


def confirm(module: Module, ours: Forward, probes: Probes, fault_is: str) -> None:
    """Raises `Unsafe` unless outputs, gradients and buffers agree with the module's own."""
    theirs = base_class(module).forward
    with apart():
        histories = [_history(module, forward, probes) for forward in (theirs, ours)]
    for right, found in zip(*histories, strict=True):
        for name, value in right.items():
            other = found.get(name)
            if value is None or other is None:
                fault = None if value is other else "is missing on one side"
            elif not value.isfinite().all():
                raise Unsafe(f"on the probe, its own forward makes {name} infinite or NaN")
            else:
                fault = difference(other, value, _TOLERANCE)
            if fault:
                raise Unsafe(f"{fault_is}: {name} {fault}")


def confirm_not_slower(module: Module, forward: Forward, probe: tuple[Any, ...]) -> None:
    """Only a wide gap counts, so that a noisy clock does not decide."""
    twin = _twin(module)
    theirs, ours = (
        min(timeit.repeat(functools.partial(_record, twin, f, probe), number=1, repeat=5))
        for f in (base_class(module).forward, forward)
    )
    if ours > 1.5 * theirs + 1e-3:
        raise Unsafe(f"the adapter would be slower: {ours / theirs:.1f} times, on its probe")
