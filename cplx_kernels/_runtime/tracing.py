"""Lets tracers follow layers that look at their input's shape or layout."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from torch import SymInt
from torch.fx import Proxy
from torch.nn import Module

from cplx_kernels._runtime.transformable import is_transformed, with_bits_resolved

Function = TypeVar("Function", bound=Callable[..., Any])


def traced_whole(function: Function) -> Function:
    """Make fx record a call of a function or a module's method, as it does with torch's own."""

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        for argument in (*arguments, *options.values()):
            if isinstance(argument, Proxy):
                record = argument.tracer.create_proxy
                if arguments and isinstance(arguments[0], Module):
                    return record("call_method", function.__name__, arguments, options)
                return record("call_function", wrapper, arguments, options)
        if is_transformed():
            arguments = tuple(map(with_bits_resolved, arguments))
            options = {name: with_bits_resolved(value) for name, value in options.items()}
        return function(*arguments, **options)

    return cast(Function, wrapper)


def hint(size: Any) -> Any:
    """A size as it was when the graph was traced. Only a choice of speed may rest on it."""
    return (size.node.hint or 2) if isinstance(size, SymInt) else size
