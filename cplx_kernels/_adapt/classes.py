"""Seeing through the subclasses that acceleration and parametrization give a module."""

from typing import Any

from torch.nn import Module
from torch.nn.utils.parametrize import is_parametrized


class Accelerated(type):
    """These classes compare equal to the originals, so `type(m) == nn.Linear` stays true."""

    def __eq__(cls, other: object) -> bool:
        return isinstance(other, type) and _original(cls) is _original(other)

    def __hash__(cls) -> int:
        return id(cls) if _original(cls) is cls else hash(_original(cls))


def _original(cls: type) -> type:
    return cls.__bases__[0] if getattr(cls, "_cplx_class", None) is cls else cls


def plain_class(module: Module) -> type:
    """The module's class, as it is without acceleration."""
    return _original(type(module))


def adapter_in_use(module: Module) -> Any:
    """The adapter that the module's `forward` uses, if it is accelerated."""
    cls: Any = type(module)
    return cls._cplx_adapter if cls.forward is getattr(cls, "_cplx_forward", None) else None


def base_class(module: Module) -> Any:
    """The module's class without acceleration or parametrization."""
    cls = type(module)
    return _original(cls.__bases__[0] if is_parametrized(module) else cls)


def class_with(module: Module, base: type) -> type:
    """The class for a module to derive from `base`. Torch wants its own on top of any other."""
    cls = type(module)
    if not is_parametrized(module):
        return base
    return cls if cls.__bases__[0] is base else type(cls.__name__, (base,), dict(vars(cls)))
