"""The subclasses that acceleration and parametrization give a module: making and seeing through."""

from typing import Any

from torch.nn import Module
from torch.nn.utils.parametrize import is_parametrized


class _StandIn(type):
    """These classes compare equal to the originals, so `type(m) == nn.Linear` stays true."""

    # `ABCMeta` would use the caches of the base class.
    __instancecheck__, __subclasscheck__ = type.__instancecheck__, type.__subclasscheck__

    def __eq__(cls, other: object) -> bool:
        return isinstance(other, type) and original(cls) is original(other)

    def __hash__(cls) -> int:
        return id(cls) if original(cls) is cls else hash(original(cls))


class _Deaf:
    def __init_subclass__(cls) -> None:
        """Python calls the first of these in a new class's order, and this one calls no other."""


def derive(base: type, name: str, members: dict[str, Any]) -> Any:
    """A subclass, made without a word to the base's `__init_subclass__` or to its metaclass."""
    meta = type(base)
    if not issubclass(meta, _StandIn):
        meta = _StandIn if meta is type else type("_StandIn", (_StandIn, meta), {})
    deaf = type("_", (meta,), {"mro": lambda cls: [cls, _Deaf, *base.__mro__]})
    cls: Any = type.__new__(deaf, name, (base,), members)
    cls.__class__, cls.__bases__ = meta, (base,)  # This computes the order again.
    return cls


def original(cls: type) -> Any:
    """The class, as it is without acceleration."""
    return cls.__bases__[0] if getattr(cls, "_cplx_class", None) is cls else cls


def base_class(module: Module) -> Any:
    """The module's class without acceleration or parametrization."""
    cls = type(module)
    return original(cls.__bases__[0] if is_parametrized(module) else cls)


def class_with(module: Module, base: type) -> type:
    """The class for a module to derive from `base`. Torch wants its own on top of any other."""
    cls = type(module)
    if not is_parametrized(module):
        return base
    return cls if cls.__bases__[0] is base else derive(base, cls.__name__, dict(vars(cls)))
