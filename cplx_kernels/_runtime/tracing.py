"""Lets tracers follow layers that look at their input's shape or layout."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import SymInt
from torch.fx import Proxy
from torch.nn import Module
from torch.overrides import has_torch_function

from cplx_kernels._runtime.transformable import is_transformed, with_bits_resolved

Function = TypeVar("Function", bound=Callable[..., Any])


def traced_whole(function: Function) -> Function:
    """Make fx record a call of a function or a module's method, as it does with torch's own."""

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        given = (*arguments, *options.values()) if options else arguments
        for argument in given if has_torch_function(given) else ():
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


def constant_when_compiled(function: Function) -> Function:
    """As `torch.compiler.assume_constant_result`, which would import Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_exporting() -> bool:
    """Torch 2.11's own function also says so under `torch.compile`."""
    return torch.compiler._is_exporting_flag


def hint(size: Any) -> Any:
    """A size as it was when the graph was traced. Only a choice of speed may rest on it."""
    return (size.node.hint or 2) if isinstance(size, SymInt) else size
