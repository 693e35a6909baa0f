"""Comparing our function with the `forward` that it would stand in for, on twins of the module.

A class is known by its name, but another release of its library may compute something else.
"""

import copy
import functools
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import keystr, tree_leaves_with_path, tree_map_only

from cplx_kernels._adapt.classes import base_class, class_with
from cplx_kernels._adapt.evidence import Unsafe

#: Takes a twin of the module, and the arguments of its `forward`.
Forward = Callable[..., Any]
#: The arguments of each call.
Probes = list[tuple[Any, ...]]
#: This tells formulas apart, not roundings.
_TOLERANCE = 1e-3
#: A gradient may be a sum that cancels. Below this share of the largest one, it is only rounding.
_NOISE = 1e-6


def _largest(x: Tensor) -> float:
    return x.abs().nan_to_num(0, 0).max().item()


def difference(found: Tensor, right: Tensor, tolerance: float, noise: float = 0.0) -> str | None:
    """How two tensors differ, if by more than this fraction of the largest finite element."""
    if (found.shape, found.dtype) != (right.shape, right.dtype):
        return f"is {found.dtype} {tuple(found.shape)}, not {right.dtype} {tuple(right.shape)}"
    if not right.numel():
        return None
    inexact = right.is_floating_point() or right.is_complex()
    limit = max(tolerance * _largest(right), noise) if inexact else 0
    if torch.allclose(found, right, rtol=0, atol=limit, equal_nan=True):
        return None
    return f"moves by {(found - right).abs().max().item():.2g}" if inexact else "has other values"


class OwnRandomness(TorchDispatchMode):
    """Gives this thread's random ops a generator of their own. Torch's is shared by all threads."""

    def __init__(self) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(0)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # That would import it, which takes seconds.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in op.tags and kwargs.get("generator") is None:
            names = {argument.name for argument in op._schema.arguments} | {"generator"}
            packet = op.overloadpacket
            for other in (op, *(getattr(packet, overload) for overload in packet.overloads())):
                if {argument.name for argument in other._schema.arguments} == names:
                    return other(*args, **{**kwargs, "generator": self.generator})
        return op(*args, **kwargs)


@contextmanager
def apart() -> Iterator[None]:
    """For around all probing: it runs in the plain mode, whatever the caller's."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu"),
    ):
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


def _narrowed(name: str, value: Any) -> Any:
    """A stride, dilation or padding of a few pixels shows the formula as well as a wide one."""
    if type(value) in (tuple, list):
        return type(value)(_narrowed(name, item) for item in value)
    if type(value) is int and any(word in name for word in ("stride", "dilation", "padding")):
        return min(value, 2 if name == "output_padding" else 3)
    return value


def twin_of(module: Module, *, narrow: bool = True) -> Any:
    """A module of the same form on the CPU: with random parameters, no hooks, and unaccelerated."""
    twin: Module = object.__new__(class_with(module, base_class(module)))
    state = vars(twin)
    for name, value in vars(module).items():
        if name.endswith(("_hooks", "_with_kwargs", "_always_called")):
            state[name] = type(value)()
        elif isinstance(value, Tensor):
            state[name] = _on_cpu(value)
        elif name not in ("forward", "_compiled_call_impl"):
            value = _narrowed(name, value) if narrow else value
            state[name] = copy.copy(value) if isinstance(value, dict | list | set) else value
    child = functools.partial(twin_of, narrow=narrow)
    for store, make in (("_parameters", _drawn_like), ("_buffers", _on_cpu), ("_modules", child)):
        state[store] = {k: None if v is None else make(v) for k, v in state[store].items()}
    for name, buffer in twin._buffers.items():
        if name.startswith("running_") and buffer is not None:
            buffer.zero_()  # The probe's own statistics are small, so that eps counts.
    return twin


def _record(twin: Module, forward: Forward, arguments: tuple[Any, ...]) -> dict[str, Any]:
    """Everything that one forward and backward pass gives. Tensors may come in containers."""
    x, *rest = tree_map_only(Tensor, Tensor.clone, arguments)
    inputs: dict[str, Tensor] = {n: p for n, p in twin.named_parameters() if p.requires_grad}
    for path, leaf in tree_leaves_with_path(x):
        if isinstance(leaf, Tensor) and (leaf.is_floating_point() or leaf.is_complex()):
            inputs[f"the input{keystr(path)}"] = leaf.requires_grad_()
    with OwnRandomness():
        y = forward(twin, tree_map_only(Tensor, Tensor.clone, x), *rest)
    outputs = {f"the output{keystr(path)}": leaf for path, leaf in tree_leaves_with_path(y)}
    ends = [leaf for leaf in outputs.values() if isinstance(leaf, Tensor) and leaf.requires_grad]
    if not ends:
        raise Unsafe("on the probe, the result holds no tensor that has a gradient")
    generator = torch.Generator().manual_seed(1)
    grads = [torch.randn(end.shape, dtype=end.dtype, generator=generator) for end in ends]
    loss: Any = sum((end * grad).real.sum() for end, grad in zip(ends, grads, strict=True))
    gradients = torch.autograd.grad(loss, list(inputs.values()), allow_unused=True)
    return {
        "the output's form": tree_map_only(Tensor, lambda _: "a tensor", y),
        **outputs,
        **{f"the gradient of {name}": g for name, g in zip(inputs, gradients, strict=True)},
        **{name: buffer.clone() for name, buffer in twin.named_buffers()},
    }


@torch.no_grad()
def _fault(found: Any, right: Any, noise: float) -> str | None:
    if isinstance(found, Tensor) and isinstance(right, Tensor):
        if not right.isfinite().all():
            return "is infinite or NaN in its own"
        return difference(found, right, _TOLERANCE, noise)
    if (found is None) != (right is None):
        return "is missing on one side"
    return None if found == right else f"is {found!r}, not {right!r}"


@apart()
def confirm(
    module: Module,
    ours: Forward,
    probes: Callable[[Any], Probes],
    fault_is: str = "the adapter disagrees with its own forward",
    *,
    narrow: bool = True,
) -> None:
    """Raises `Unsafe` unless outputs, gradients and buffers agree. `probes` is given a twin."""
    histories = []
    for forward in (base_class(module).forward, ours):
        with OwnRandomness():
            twin = twin_of(module, narrow=narrow)
            calls = probes(twin)
        # Running statistics need two training steps to show their rule, and then evaluation.
        modes = (True, True, False) if next(twin.buffers(), None) is not None else (True, False)
        histories.append([_record(twin.train(m), forward, c) for m in modes for c in calls])
    for right, found in zip(*histories, strict=True):
        gradients = {n: g for n, g in right.items() if "gradient of" in n and g is not None}
        noise = _NOISE * max((_largest(g) for g in gradients.values() if g.numel()), default=0)
        for name, value in right.items():
            if fault := _fault(found.get(name), value, noise * (name in gradients)):
                raise Unsafe(f"{fault_is}: {name} {fault}")


def confirm_not_slower(module: Module, ours: Forward, probe: tuple[Any, ...]) -> None:
    """Only a wide gap counts, so that a noisy clock does not decide."""
    with OwnRandomness():
        twin = twin_of(module, narrow=False)
    before, after = (
        min(timeit.repeat(functools.partial(_record, twin, f, probe), number=1, repeat=5))
        for f in (base_class(module).forward, ours)
    )
    if after > 1.5 * before + 1e-3:
        raise Unsafe(f"the adapter would be slower: {after / before:.1f} times, on its probe")
