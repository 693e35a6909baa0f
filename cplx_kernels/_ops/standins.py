"""The ops in plain torch under their own names, so that exported programs load without the binding.

The schemas are those of csrc/ops, and a test compares the two. A program may view a result, so an
inner op lays it out as its kernel does.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._ops.activation import definition as activation
from cplx_kernels._ops.conv import definition as conv
from cplx_kernels._ops.norm import definition as norm
from cplx_kernels._ops.pool import definition as pool
from cplx_kernels._ops.product import definition as product
from cplx_kernels._ops.recurrence.definition import linear_recurrence
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.checks import ERROR_LIMITS
from cplx_kernels._runtime.routing import plain_of

Pair = tuple[Tensor, Tensor]


def _conjugated(t: Tensor, flag: bool) -> Tensor:
    return t.conj() if flag else t


def _product(x: Tensor, w: Tensor, bias: Any, parameter: Any, *rest: Any) -> Pair:
    name, constants, _, conj_x, conj_w, rows_outer, _ = rest
    bias, parameter = (t if t is None else t.unsqueeze(-2) for t in (bias, parameter))
    z = product.matmul(_conjugated(x, conj_x), _conjugated(w, conj_w).mT, bias)
    y = activation.activate(z, name, constants, parameter)
    return y.transpose(0, -2).contiguous().transpose(0, -2) if rows_outer else y.contiguous(), z


def _modewise(a: Tensor, b: Tensor, _: str, conj_a: bool, conj_b: bool, real_part: bool) -> Tensor:
    y = product.modewise_linear(_conjugated(a, conj_a), _conjugated(b, conj_b))
    return (y.real if real_part else y).contiguous()


def _activate(x: Tensor, bias: Any, parameter: Any, *rest: Any) -> Pair:
    name, constants, dim, _ = rest
    z = activation.activate_along(x, bias, "identity", (), None, dim)
    y = activation.activate_along(z, None, name, constants, parameter, dim)
    return torch.empty_like(x, dtype=y.dtype).copy_(y), z


def _convolution(a: Tensor, b: Tensor, bias: Any, parameter: Any, *rest: Any) -> Pair:
    name, constants, result, size, window, groups, precision, conj_a, conj_b, last, _ = rest
    operands = _conjugated(a, conj_a), _conjugated(b, conj_b)
    precision = precision if precision in ERROR_LIMITS else None
    z = conv.sums_in_torch(result, *operands, size, window, groups, precision, channels_last=last)
    return _activate(z, bias, parameter, name, constants, 1, True)


def _max_pool(x: Tensor, counts: Sequence[int], window: Sequence[int]) -> Pair:
    """A rounded-up output holds the rounded-down one."""
    planes = x.movedim(-1, 2).flatten(1, 2)
    pixels = pool.largest_moduli(planes, (*(window[i::4] for i in range(4)), True))
    pixels = pixels[(slice(None), slice(None), *map(slice, counts))]
    pixels = pixels.unflatten(1, (x.shape[1], x.shape[-1])).movedim(2, -1).contiguous()
    return pool.gathered(x, pixels), pixels


_EPILOGUE = "Tensor? bias, Tensor? parameter, str activation, float[] constants"
_FUSED = "Tensor? bias, str activation, float[] constants, Tensor? parameter"
_PRODUCT = (
    'Tensor? bias=None, str activation="identity", float[] constants=[], Tensor? parameter=None, '
    "str? precision=None"
)
_NORM = f"Tensor x, Tensor? moments, Tensor? weight, {_FUSED}, int groups, str kind, float eps"
_RECURRENCE = "Tensor a, Tensor x, Tensor? initial, bool reverse"
_ONE, _TWO = "Tensor", "(Tensor, Tensor)"

#: Each op's arguments and results. A public op also takes `build`.
_PUBLIC = {
    "linear": (f"Tensor x, Tensor weight, {_PRODUCT}", _ONE),
    "grouped_linear": (f"Tensor x, Tensor weight, {_PRODUCT}", _ONE),
    "matmul": (f"Tensor a, Tensor b, {_PRODUCT}", _ONE),
    "modewise_linear": ("Tensor x, Tensor weight, str? precision=None", _ONE),
    "activate": (f"Tensor z, {_FUSED}, int dim", _ONE),
    "convolution": (
        f"Tensor x, Tensor weight, {_FUSED}, int[] window, int[] extra, int groups, "
        "bool transposed, str? precision",
        _ONE,
    ),
    "normalize": (_NORM, _TWO),
    "linear_recurrence": (_RECURRENCE, _ONE),
}
_INNER: dict[str, tuple[str, str, Callable[..., Any]]] = {
    "_product": (
        f"Tensor x, Tensor w, {_EPILOGUE}, str precision, bool conj_x, bool conj_w, "
        "bool rows_outer, bool keep_z",
        _TWO,
        _product,
    ),
    "_modewise": (
        "Tensor a, Tensor b, str precision, bool conj_a, bool conj_b, bool real_part",
        _ONE,
        _modewise,
    ),
    "_activate": (f"Tensor x, {_EPILOGUE}, int dim, bool keep_z", _TWO, _activate),
    "_convolution": (
        f"Tensor a, Tensor b, {_EPILOGUE}, str result, SymInt[] size, int[] window, int groups, "
        "str precision, bool conj_a, bool conj_b, bool channels_last, bool keep_z",
        _TWO,
        _convolution,
    ),
    "_normalize": (f"{_NORM}, bool for_output", _TWO, lambda *given: norm.normalize(*given[:-1])),
    "_max_pool": ("Tensor x, SymInt[] windows, int[] window", _TWO, _max_pool),
    "_recurrence": (_RECURRENCE, _ONE, linear_recurrence),
}


def _public(name: str, schema: str) -> Callable[..., Any]:
    """The dispatcher leaves out last arguments that have their defaults."""
    defaults = [argument.default_value for argument in torch._C.parse_schema(schema).arguments]
    return lambda *given: plain_of(name)(*(*given, *defaults[len(given) :])[:-1])


def definitions() -> dict[str, tuple[str, Callable[..., Any]]]:
    """Each op's schema, and the op in plain torch."""
    ops = dict(_INNER)
    for name, (arguments, results) in _PUBLIC.items():
        arguments += ', str build=""'
        ops[name] = arguments, results, _public(name, f"{name}({arguments}) -> {results}")
    return {name: (f"{name}({given}) -> {results}", f) for name, (given, results, f) in ops.items()}


def define(library: torch.library.Library) -> None:
    for name, (schema, function) in definitions().items():
        library.define(schema)
        library.impl(name, function, "CompositeImplicitAutograd")


if backends.binding is None:
    define(_library := torch.library.Library("cplx_kernels", "FRAGMENT"))
