"""What a module's code and attributes can lay hands on, other than through its children.

This lists what is within reach, and makes no attempt to tell what is done with it.
"""

import dis
import gc
import inspect
import re
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch import Tensor
from torch.nn import Module

# A class that `exec` made says that it is from builtins.
_TRUSTED = {"torch", "cplx_kernels", *sys.stdlib_module_names} - {"builtins"}
_OPAQUE = (Tensor, CodeType, ModuleType, str, bytes, int, float)
_SETTING_UP = re.compile(r"(^|_)(init|initiali[sz]e|reset)(_|$)")


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _package(name: str | None) -> str:
    return (name or "").partition(".")[0]


def is_trusted(function: FunctionType) -> bool:
    """Whether it is Python's, torch's or ours. `functools.wraps` copies `__module__`."""
    return _package(function.__globals__.get("__name__")) in _TRUSTED


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """What the class and its bases define, other than the bases that are torch's or ours."""
    for base in cls.__mro__[:-1]:
        if _package(base.__module__) not in _TRUSTED:
            yield from vars(base).items()


def held_by(roots: Iterable[object]) -> Iterator[Any]:
    """The roots and what they hold, as items, attributes or closures. Modules are not entered."""
    seen: dict[int, object] = {}
    stack = list(roots)
    while stack:
        value = stack.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield value
        if isinstance(value, FunctionType):
            stack += [value.__closure__, value.__defaults__, value.__kwdefaults__]
        elif isinstance(value, weakref.ref):
            stack.append(value())
        elif not isinstance(value, (Module, type, *_OPAQUE)) and not inspect.isframe(value):
            stack += gc.get_referents(value)


def _globals(function: FunctionType, names: set[str]) -> Iterator[object]:
    """The globals that it reads. Of a Python module, the attributes with one of these names."""
    stack = [
        function.__globals__.get(step.argval)
        for code in nested(function.__code__)
        for step in dis.get_instructions(code)
        if step.opname == "LOAD_GLOBAL"
    ]
    seen = set()
    while stack:
        value = stack.pop()
        if not isinstance(value, ModuleType):
            yield value
        elif value not in seen:
            seen.add(value)
            stack += [vars(value).get(name) for name in names]


def _attributes(module: Module) -> list[object]:
    """With the hooks that a call runs, and without the children."""
    return [
        v for name, v in vars(module).items() if name != "_modules" and "state_dict" not in name
    ]


def _methods(module: Module) -> list[object]:
    return [value for name, value in members(type(module)) if not _SETTING_UP.search(name)]


class Reach:
    """The objects and the names that a model's attributes, and the callers' methods, lead to."""

    def __init__(self, model: Module, callers: set[Module]) -> None:
        self._objects: dict[int, object] = {}
        self.names: set[str] = set()
        self._model = set(model.modules())
        self._packages = {_package(c.__module__) for m in self._model for c in type(m).__mro__}
        roots = [value for module in self._model for value in _attributes(module)]
        roots += [value for module in callers for value in _methods(module)]
        while roots:
            found = {id(v): v for v in held_by(roots) if id(v) not in self._objects}
            self._objects |= found
            roots = [value for source in found.values() for value in self._leads_to(source)]

    def __contains__(self, value: object) -> bool:
        return id(value) in self._objects

    def _is_the_models(self, module_name: str | None) -> bool:
        """Libraries that the model is not built from are taken to leave its insides alone."""
        package = _package(module_name)
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package not in _TRUSTED and (package in self._packages or "-packages" not in file)

    def _leads_to(self, value: Any) -> Iterable[object]:
        if isinstance(value, Module) and value not in self._model:
            return [*_attributes(value), *_methods(value), *value.children()]
        if isinstance(value, type) and not issubclass(value, Module):
            if self._is_the_models(value.__module__):
                return [member for _, member in members(value)]
        elif isinstance(value, FunctionType) and self._is_the_models(
            value.__globals__.get("__name__")
        ):
            parts = list(nested(value.__code__))
            names = {name for code in parts for name in (*code.co_names, *code.co_consts)}
            self.names |= (words := {name for name in names if isinstance(name, str)})
            return _globals(value, words)
        return ()
