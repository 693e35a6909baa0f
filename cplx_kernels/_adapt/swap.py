"""Giving a module another `forward` by giving it a subclass of its class.

All that is new sits in the class and nothing in the instance, so copies and the replicas of
`DataParallel` need no care. Pickles name `rebuilt`.
"""

import functools
from typing import Any

from torch.nn import Module

from cplx_kernels._adapt.classes import Accelerated, adapter_in_use, base_class, class_with
from cplx_kernels._adapt.stages.stage import Adapter, stage_of, suits_kernels
from cplx_kernels._adapt.survey import objection_to
from cplx_kernels._adapt.table import adapter_for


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
    metaclass = Accelerated if plain_metaclass else type("_Meta", (Accelerated, type(base)), {})
    cls: Any = metaclass(base.__name__, (base,), members)
    cls._cplx_class = cls
    return cls


def rebuilt(base: Any, precision: str | None) -> Module:
    """An empty module for a pickle or a copy to fill."""
    adapter = adapter_for(base)
    return base.__new__(base if adapter is None else _subclass(base, adapter, precision))


def install(module: Module, adapter: Adapter, precision: str | None) -> None:
    cls = _subclass(base_class(module), adapter, precision)
    cls._cplx_confirmed = True
    module.__class__ = class_with(module, cls)


def uninstall(module: Module) -> None:
    if adapter_in_use(module) is not None:
        module.__class__ = class_with(module, base_class(module))
