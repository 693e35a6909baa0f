"""What can be shown about someone else's module, before it is changed."""

import inspect

from torch.nn import Module
from torch.nn.modules import module as torch_module

#: Methods, each with the class that it was found in and its name.
Methods = tuple[tuple[type, str, object], ...]


class Unsafe(Exception):
    """A swap or a fusion might change the model. The message is the report's reason."""


def check_model(model: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, but got {type(model).__name__}")


def class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _adds_behaviour(cls: type) -> bool:
    return any(
        name != "__init__"
        and not name.startswith("__annotate")
        and (not name.startswith("__") or inspect.isfunction(value))
        for name, value in vars(cls).items()
    )


def _is_replaced(module: Module) -> bool:
    return "forward" in module.__dict__ or module._compiled_call_impl is not None


def behaves_as(module: Module) -> str:
    """The module's class, looking through subclasses that define `__init__` alone."""
    if _is_replaced(module):
        return "a module whose forward was replaced or compiled"
    return class_name(next(filter(_adds_behaviour, type(module).__mro__)))


def watches_output(module: Module) -> bool:
    """Whether a hook sees the module's output, or its gradient."""
    return bool(
        module._forward_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


def is_watched(module: Module) -> bool:
    """Whether calling the module does more than run its class's `forward`."""
    return bool(module._forward_pre_hooks) or watches_output(module) or _is_replaced(module)


def has_hooks(module: Module) -> bool:
    """Whether the module itself has a hook of any kind, those of its `state_dict` too."""
    return any(value for name, value in vars(module).items() if name.endswith("_hooks"))


def methods_of(cls: type) -> Methods:
    """What a call of a module of this class may run: `forward`, and all that those name."""
    names, found = ["forward", "__iter__"], []
    for name in names:
        for owner in cls.__mro__:
            method = getattr(owner, name, None) if owner is cls or name in vars(owner) else None
            if inspect.isfunction(method) and owner is not Module:
                found.append((owner, name, method))
                code = getattr(inspect.unwrap(method), "__code__", method.__code__)
                names += [n for n in code.co_names if n not in names]
    return tuple(found)


def replaced_method(module: Module, methods: Methods) -> str | None:
    """The first that has changed in its class, or that the module overrides, but for `forward`."""
    for owner, name, method in methods:
        if getattr(owner, name, None) is not method or (
            name != "forward" and name in module.__dict__
        ):
            return name
    return None
