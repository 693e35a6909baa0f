"""Comparing a stage with the `forward` that it would stand in for, on twins of the module."""

import copy
import functools
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils._pytree import tree_map_only

from cplx_kernels.acceleration.classes import base_class, class_with
from cplx_kernels.acceleration.stage import Adapter
from cplx_kernels.interop.evidence import Unsafe
from cplx_kernels.interop.trial import difference, same_random_state

#: This tells formulas apart, not roundings.
_TOLERANCE = 1e-3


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


def _record(
    twin: Module, forward: Callable[..., Any], arguments: tuple[Any, ...]
) -> dict[str, Tensor | None]:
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


def _history(
    module: Module, forward: Callable[..., Any], probes: list[tuple[Any, ...]]
) -> list[dict[str, Tensor | None]]:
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


def _forwards(adapter: Adapter, module: Module) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def ours(twin: Module, x: Tensor, *rest: Any) -> Any:
        return adapter(twin).run(x, None, "highest", *rest)

    return base_class(module).forward, ours  # type: ignore[attr-defined]


def confirm(adapter: Adapter, module: Module) -> None:
    """Raises `Unsafe` unless outputs, gradients and buffers agree with the module's own."""
    if not (probes := adapter(module).probes()):
        return
    theirs, ours = (_history(module, f, probes) for f in _forwards(adapter, module))
    for right, found in zip(theirs, ours, strict=True):
        for name, value in right.items():
            other = found.get(name)
            if value is None or other is None:
                fault = None if value is other else "is missing on one side"
            elif not value.isfinite().all():
                raise Unsafe(f"on the probe, its own forward makes {name} infinite or NaN")
            else:
                fault = difference(other, value, _TOLERANCE)
            if fault:
                raise Unsafe(f"the adapter disagrees with its own forward: {name} {fault}")


def confirm_not_slower(adapter: Adapter, module: Module) -> None:
    """Only a wide gap counts, so that a noisy clock does not decide."""
    twin, probe = _twin(module), adapter(module).probes()[0]
    theirs, ours = (
        min(timeit.repeat(functools.partial(_record, twin, f, probe), number=1, repeat=5))
        for f in _forwards(adapter, module)
    )
    if ours > 1.5 * theirs + 1e-3:
        raise Unsafe(f"the adapter would be slower: {ours / theirs:.1f} times, on its probe")
