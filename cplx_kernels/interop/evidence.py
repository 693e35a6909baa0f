"""What can be shown about someone else's module, before it is changed."""

import inspect
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import Module


class Unsafe(Exception):
    """A swap or a fusion might change the model. The message is the report's reason."""


def class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _adds_behaviour(cls: type) -> bool:
    return any(
        name != "__init__"
        and not name.startswith("__annotate")
        and (not name.startswith("__") or inspect.isfunction(value))
        for name, value in vars(cls).items()
    )


def behaves_as(module: Module) -> str:
    """The module's class, looking through subclasses that define `__init__` alone."""
    if "forward" in vars(module) or module._compiled_call_impl is not None:
        return "a module whose forward was replaced or compiled"
    return class_name(next(filter(_adds_behaviour, type(module).__mro__)))


def watches_output(module: Module) -> bool:
    """Whether a hook sees the module's output, or its gradient."""
    torch_module = torch.nn.modules.module
    return bool(
        module._forward_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


def has_hooks(module: Module) -> bool:
    """Whether the module itself has a hook of any kind."""
    return any(value for name, value in vars(module).items() if name.endswith("_hooks"))


@torch.no_grad()
def confirm_same(
    theirs: Callable[[Tensor], Tensor], ours: Callable[[Tensor], Tensor], probe: Tensor, what: str
) -> None:
    """A peer is known by name, but another release of it may compute something else."""
    if probe.is_meta:
        return
    with torch.autocast(probe.device.type, enabled=False):
        right, found = theirs(probe.clone()), ours(probe)
    # Loose enough for TF32. This tells formulas apart, not roundings.
    if right.dtype != found.dtype or (right - found).norm() > 1e-2 * right.norm():
        raise Unsafe(f"{what} does not compute what its known release does")
