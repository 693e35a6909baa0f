"""The table of what we know, by the full name of each class, and the users' additions to it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from cplx_kernels._adapt.evidence import class_name
from cplx_kernels._adapt.libraries import (
    asteroid,
    complexpytorch,
    complextorch,
    cplxmodule,
    neuralop,
    pytorch,
    torchcomplex,
    torchcvnn,
    wire,
)
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.stage import Adapter, Stage, refuse
from cplx_kernels._ops.activation.fusion import Formula

LIBRARIES = [
    file.LIBRARY
    for file in (
        asteroid,
        complexpytorch,
        complextorch,
        cplxmodule,
        neuralop,
        pytorch,
        torchcomplex,
        torchcvnn,
        wire,
    )
]
BUILT_IN = {x.prefix + name: adapter for x in LIBRARIES for name, adapter in x.adapters.items()}
LAYOUTS = [(x.prefix + layout.layer, layout) for x in LIBRARIES for layout in x.layouts]
#: Every class whose full name starts with one of these is for complex tensors.
COMPLEX = tuple(x.prefix + x.complex_under for x in LIBRARIES if x.complex_under is not None)
#: A key is a class, its full name, or "*.Name" for a class of that name in any module.
_ADAPTERS: dict[type | str, Adapter] = {**BUILT_IN}
#: Methods that a subclass may replace without changing what a call computes.
_HARMLESS = {"__init__", "__repr__", "extra_repr", "reset_parameters", "reset_running_stats"}
_HARMLESS |= {"_check_input_dim", "train", "_load_from_state_dict"}


def adapter_for(cls: type) -> Adapter | None:
    """The adapter of the class, or of its nearest base class that has one."""
    for depth, base in enumerate(cls.__mro__):
        keys = (base, class_name(base), f"*.{base.__name__}")
        adapter = next((_ADAPTERS[key] for key in keys if key in _ADAPTERS), None)
        if adapter is None:
            continue
        for subclass in cls.__mro__[:depth]:
            for name in sorted(vars(subclass).keys() - _HARMLESS):
                if inspect.isfunction(getattr(base, name, None)):
                    return refuse(f"{subclass.__name__} has a {name} of its own")
        return adapter
    return None


@dataclass
class UsersStage(Stage):
    module: Module
    forward: Callable[..., Any]
    probe: Callable[[Any], Tensor | tuple[Any, ...]]

    def probes(self) -> Probes:
        arguments = self.probe(self.module)
        return [arguments if isinstance(arguments, tuple) else (arguments,)]

    def suits(self, x: Any) -> bool:
        tensors = [leaf for leaf in tree_leaves(x) if isinstance(leaf, Tensor)]
        return bool(tensors) and all(Stage.suits(self, tensor) for tensor in tensors)

    def takes(self, x: Tensor) -> bool:
        return True

    def run(
        self, x: Tensor, activation: Formula | None, precision: Any, *args: Any, **kwargs: Any
    ) -> Any:
        return self.forward(self.module, x, *args, **kwargs)


def register_adapter(
    cls: type[Module] | str,
    forward: Callable[..., Any],
    *,
    probe: Callable[[Any], Tensor | tuple[Any, ...]],
) -> None:
    """Teach `ck.accelerate` a faster way to compute the modules of a class.

    It replaces any earlier adapter of that class, for later calls of `accelerate`. Like the
    built-in ones, it is compared with each module's own `forward` before it is applied, and it
    steps aside while a submodule has a hook. It is also timed on the probe, and skipped if it is
    clearly slower.

    Args:
        cls: the class, or its full name such as "package.module.Class".
        forward: called as `forward(module, x, ...)` with the arguments of the module's own. It
            returns the same result, or `NotImplemented` to leave this call to the original. The
            first argument and the result may be tensors, or lists, tuples or dicts of them.
        probe: given a module, returns a small input on the CPU, or a tuple of arguments.

    Examples:
        >>> class Mixer(torch.nn.Module):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.w = torch.nn.Parameter(torch.randn(8, 8, dtype=torch.complex64))
        ...     def forward(self, x):
        ...         return torch.tanh(x @ self.w)
        >>> ck.register_adapter(
        ...     Mixer,
        ...     lambda m, x: ck.matmul(x, m.w, activation="tanh"),
        ...     probe=lambda m: torch.randn(4, len(m.w), dtype=torch.complex64),
        ... )
        >>> ck.acceleration_report(Mixer())
        (the model) (Mixer): accelerated
    """
    if not (isinstance(cls, str) or (isinstance(cls, type) and issubclass(cls, Module))):
        raise TypeError(f"cls must be a subclass of torch.nn.Module or its name, but got {cls!r}")
    if isinstance(cls, str) and "." not in cls:
        raise ValueError(f"cls must be a full name, as in 'package.module.{cls}', but is {cls!r}")
    for name, function in {"forward": forward, "probe": probe}.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function, but got {type(function).__name__}")
    for key in [key for key in _ADAPTERS if isinstance(key, type) and class_name(key) == cls]:
        del _ADAPTERS[key]
    _ADAPTERS[cls] = lambda module: UsersStage(module, forward, probe)
