"""The way from a public function to its op: the kernels where they can take a call, else torch.

An op family calls `register` once, and then `run` with the op's arguments. The binding must have
both `torch.ops.cplx_kernels.NAME`, whose last argument is `build`, and an entry NAME without it.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _has_torch_function, _is_tracing
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.fx import Proxy
from torch.utils.flop_counter import register_flop_formula

from cplx_kernels._runtime import backends
from cplx_kernels._runtime.checks import COMPLEX_OF, widened_under_autocast
from cplx_kernels._runtime.layouts import is_distributed, over_jagged
from cplx_kernels._runtime.transformable import (
    is_functionalized,
    is_transformed,
    with_bits_resolved,
)
from cplx_kernels._runtime.wrapper import expect_our_ops

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_REFUSALS = (RuntimeError, TypeError, IndexError)


class _Op(NamedTuple):
    plain: Callable[..., Any]
    transformable: Callable[..., Any]
    own_axes: int | None


_OPS: dict[str, _Op] = {}


def register(
    op: str,
    plain: Callable[..., Any],
    transformable: Callable[..., Any] | None = None,
    *,
    own_axes: int | None = None,
) -> None:
    """Make an op known to `run`.

    Args:
        op: its name in `torch.ops.cplx_kernels`.
        plain: the op in plain torch, with the same arguments. It checks them, and its messages are
            the ones that users see on every back end.
        transformable: the op for torch.func and forward-mode AD, in which C++ autograd functions
            cannot take part. Without it, they get the plain one.
        own_axes: if the op works on this many last axes of its first argument, and all the others
            only count samples, then that argument may be a nested tensor.
    """
    _OPS[op] = _Op(plain, transformable or plain, own_axes)


def plain_of(op: str) -> Callable[..., Any]:
    return _OPS[op].plain


def register_flops(inner_op: str, formula: Callable[..., int]) -> None:
    """Tell `FlopCounterMode` what an op costs. The formula gets shapes in the tensors' place."""
    if backends.binding is not None:
        register_flop_formula(getattr(torch.ops.cplx_kernels, inner_op))(formula)


def run(op: str, *arguments: Any) -> Any:
    """Call a registered op."""
    return route(op, arguments)


def route(op: str, arguments: tuple[Any, ...]) -> Any:
    """As `run`. Every eager call passes here, so it is kept short."""
    first, binding = arguments[0], backends.binding
    if (
        is_compiling()
        or type(first) not in _PLAIN_TYPES
        or binding is None
        or _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or _has_torch_function(arguments)
        or _is_tracing()
        or first.dtype not in COMPLEX_OF
        or not (first.is_cpu or first.is_cuda or first.is_meta)
    ):
        return _run_unusual(op, arguments)
    # The other tensors are left to the entry's own checks, which cost nothing more.
    try:
        return getattr(binding, op)(*arguments)
    except _REFUSALS as error:
        if _all_plain(arguments):
            raise _explained(error, op, arguments) from None
    return _run_unusual(op, arguments)


def shortcut(name: str, x: Any, *rest: Any) -> Any:
    """Try an entry of csrc/ops/shortcuts.cpp. None, also for a wrong argument, means go on."""
    binding = backends.binding
    if (
        is_compiling()
        or type(x) is not Tensor
        or binding is None
        or _are_functorch_transforms_active()
        or _has_torch_function((x, *rest))
        or _is_tracing()
    ):
        return None
    try:
        return getattr(binding, name)(x, *rest)
    except (*_REFUSALS, ValueError):
        return None


def _run_unusual(op: str, arguments: tuple[Any, ...]) -> Any:
    """Go by way of `torch.ops`, where tracers and tensor subclasses can see the op, or by torch."""
    for argument in arguments:
        if isinstance(argument, Proxy):  # torch.fx: the choice is made when its graph runs
            return argument.tracer.create_proxy("call_function", run, (op, *arguments), {})
    plain, transformable, own_axes = _OPS[op]
    arguments = tuple(with_bits_resolved(widened_under_autocast(each)) for each in arguments)
    tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
    if any(tensor.is_nested for tensor in tensors):
        return over_jagged(lambda *given: run(op, *given), arguments, op, own_axes)
    if backends.binding is None or not all(suits_kernels(tensor) for tensor in tensors):
        return plain(*arguments)
    if is_transformed():
        on_kernels = not is_compiling() and _all_plain(arguments) and not is_functionalized()
        return transformable(*arguments) if on_kernels else plain(*arguments)
    dispatched = getattr(torch.ops.cplx_kernels, op).default
    if is_compiling():
        expect_our_ops()
        return dispatched(*arguments, backends.BUILD)
    try:
        return dispatched(*arguments, backends.BUILD)
    except _REFUSALS as error:
        if _all_plain(arguments):
            raise _explained(error, op, arguments) from None
    return plain(*arguments)  # A tensor subclass may know only torch's own ops.


def suits_kernels(tensor: Tensor) -> bool:
    return (
        tensor.layout == torch.strided
        and tensor.dtype in COMPLEX_OF
        and tensor.device.type in ("cpu", "cuda", "meta")
        and not is_distributed(tensor)
    )


def _all_plain(arguments: tuple[Any, ...]) -> bool:
    return all(
        type(argument) in _PLAIN_TYPES and not argument.is_nested and suits_kernels(argument)
        for argument in arguments
        if isinstance(argument, Tensor)
    )


def _explained(error: Exception, op: str, arguments: tuple[Any, ...]) -> Exception:
    """What the plain op says of arguments like these, if they do not fit; else the same error."""
    shapes = [torch.empty_like(a, device="meta") if isinstance(a, Tensor) else a for a in arguments]
    if len({a.device for a in arguments if isinstance(a, Tensor)}) > 1:
        shapes = list(arguments)  # The checks refuse these before anything is computed.
    try:
        with contextlib.suppress(NotImplementedError):
            _OPS[op].plain(*shapes)
    except (*_REFUSALS, ValueError) as explanation:
        return explanation
    return error
