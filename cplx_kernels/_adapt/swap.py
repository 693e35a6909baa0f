"""Giving a module another `forward` by giving it a subclass of its class.

All that is new sits in the class and nothing in the instance, so copies and the replicas of
`DataParallel` need no care.
"""

import copy
import functools
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels._adapt import probe
from cplx_kernels._adapt.classes import base_class, class_with, derive, original
from cplx_kernels._adapt.evidence import Methods, methods_of
from cplx_kernels._adapt.stages.stage import Adapter, Installed, installed_in, kept
from cplx_kernels._adapt.survey import Finding, may_stay
from cplx_kernels._adapt.table import adapter_for
from cplx_kernels._runtime.checks import check_precision


def _like(base: Any, **members: Any) -> Any:
    names = {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
    cls = derive(base, base.__name__, names | members)
    cls._cplx_class = cls
    return cls


@functools.cache
def _subclass(
    base: Any, adapter: Adapter, precision: str | None, methods: Methods, parts: Any
) -> Any:
    installed = Installed(adapter, precision, methods, dict(parts))

    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        x: Any = args[0] if args else None
        # Reading the module for a proxy of torch.fx would add to its graph.
        stage = installed.stage(self) if isinstance(x, (Tensor, list, tuple, dict)) else None
        if stage is not None and stage.suits(x):
            y = stage.run(
                kept(x) if stage.copies_input else x, None, precision, *args[1:], **kwargs
            )
            if y is not NotImplemented:
                return y.contiguous() if stage.contiguous else y
        return base.forward(self, *args, **kwargs)

    # Dynamo counts compilations by the code object, and remembers shapes by that one's name.
    forward.__code__ = forward.__code__.replace(co_name=f"forward_of_{base.__name__}")
    functools.update_wrapper(forward, base.forward)

    def deep_copy(self: Module, memo: dict[int, Any]) -> Module:
        """Unlike a pickle, it needs no new probe."""
        twin = memo[id(self)] = base.__new__(type(self))
        twin.__setstate__(copy.deepcopy(base.__getstate__(self), memo))
        return twin

    return _like(
        base,
        forward=forward,
        __deepcopy__=getattr(base, "__deepcopy__", deep_copy),
        __reduce_ex__=lambda self, _: (
            rebuilt,
            (base, precision),
            *base.__reduce_ex__(self, 2)[2:],
        ),
        _cplx_forward=forward,
        _cplx_installed=installed,
    )


def _class_for(module: Module, adapter: Adapter | None, precision: str | None) -> type:
    base = base_class(module)
    if adapter is None:
        return class_with(module, base)
    with probe.apart():
        parts = () if adapter(module).calls_children else [*module.modules()][1:]
    methods = frozenset((cls, methods_of(cls)) for cls in {original(type(part)) for part in parts})
    return class_with(module, _subclass(base, adapter, precision, methods_of(base), methods))


def _set_class(module: Module, cls: type) -> None:
    object.__setattr__(module, "__class__", cls)


def install(model: Module, findings: Iterable[Finding], precision: str | None = None) -> None:
    """Accelerates the modules that have an adapter here, and restores the rest: all or nothing."""
    adapters = {finding.module: finding.adapter for finding in findings}
    with ExitStack() as undo:
        for module in model.modules():
            if adapters.get(module) or installed_in(module):
                undo.callback(_set_class, module, type(module))
                _set_class(module, _class_for(module, adapters.get(module), precision))
        undo.pop_all()


@functools.cache
def _unpickling(base: Any, precision: str | None) -> Any:
    def set_state(self: Module, state: dict[str, Any]) -> None:
        _set_class(self, base)
        self.__setstate__(state)
        if (adapter := adapter_for(base)) and may_stay(self, adapter):
            _set_class(self, _class_for(self, adapter, precision))

    return _like(base, __setstate__=set_state)


def rebuilt(base: Any, precision: str | None) -> Module:
    """An empty module for a pickle to fill. Pickles name this, even those of `weights_only`."""
    if not (isinstance(base, type) and issubclass(base, Module)):
        raise TypeError(f"a pickled module's class must derive from torch.nn.Module, not {base!r}")
    check_precision(precision)
    return object.__new__(_unpickling(cast(Any, base), precision))


torch.serialization.add_safe_globals([rebuilt])
