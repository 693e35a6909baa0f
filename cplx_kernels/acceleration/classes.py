"""Giving a module another `forward` by giving it a subclass of its class.

All that is new sits in the class and nothing in the instance, so copies and the replicas of
`DataParallel` need no care. Pickles name `rebuilt`, which must stay put.
"""

import functools
from typing import Any

from torch.nn import Module
from torch.nn.utils.parametrize import is_parametrized

from cplx_kernels.acceleration.stage import Adapter, stage_of, suits_kernels


class _Accelerated(type):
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


def adapter_in_use(module: Module) -> Adapter | None:
    """The adapter that the module's `forward` uses, if it is accelerated."""
    cls: Any = type(module)
    return cls._cplx_adapter if cls.forward is getattr(cls, "_cplx_forward", None) else None


@functools.cache
def _subclass(base: Any, adapter: Adapter, precision: str | None) -> Any:
    @functools.wraps(base.forward)
    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        if args and suits_kernels(args[0]):
            stage = stage_of(adapter, self)
            if stage is not None and stage.takes(args[0]):
                y = stage.run(args[0], None, precision, *args[1:], **kwargs)
                if y is not NotImplemented:
                    return y.contiguous() if stage.contiguous else y
        return base.forward(self, *args, **kwargs)

    def reduce(self: Module, protocol: int) -> tuple[Any, ...]:
        return rebuilt, (base, precision), *base.__reduce_ex__(self, 2)[2:]

    def set_state(self: Module, state: dict[str, Any]) -> None:
        base.__setstate__(self, state)
        if not cls._cplx_confirmed:  # The library may be another release than the one that saved.
            from cplx_kernels.acceleration.survey import objection_to

            if objection_to(self, adapter):
                self.__class__ = base
            else:
                cls._cplx_confirmed = True

    members = {
        **{name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")},
        "forward": forward,
        "__reduce_ex__": reduce,
        "__setstate__": set_state,
        "_cplx_forward": forward,
        "_cplx_adapter": staticmethod(adapter),
        "_cplx_precision": precision,
        "_cplx_confirmed": False,
    }
    plain_metaclass = type(base) is type
    metaclass = _Accelerated if plain_metaclass else type("_Meta", (_Accelerated, type(base)), {})
    cls: Any = metaclass(base.__name__, (base,), members)
    cls._cplx_class = cls
    return cls


def rebuilt(base: Any, precision: str | None) -> Module:
    """An empty module for a pickle or a copy to fill."""
    from cplx_kernels.acceleration.table import adapter_for

    adapter = adapter_for(base)
    return base.__new__(base if adapter is None else _subclass(base, adapter, precision))


def base_class(module: Module) -> type:
    """The module's class without acceleration or parametrization."""
    cls = type(module)
    return _original(cls.__bases__[0] if is_parametrized(module) else cls)


def class_with(module: Module, base: type) -> type:
    """The class for a module to derive from `base`. Torch wants its own on top of any other."""
    cls = type(module)
    if not is_parametrized(module):
        return base
    return cls if cls.__bases__[0] is base else type(cls.__name__, (base,), dict(vars(cls)))


def install(module: Module, adapter: Adapter, precision: str | None) -> None:
    cls = _subclass(base_class(module), adapter, precision)
    cls._cplx_confirmed = True
    module.__class__ = class_with(module, cls)


def uninstall(module: Module) -> None:
    if adapter_in_use(module) is not None:
        module.__class__ = class_with(module, base_class(module))
