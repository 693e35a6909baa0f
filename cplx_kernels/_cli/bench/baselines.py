"""Our products, and the ways to compute the same thing in plain torch.

Each baseline is written as a user who cares for speed would write it, with no argument checks and
none of the reference path's care for extreme values.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._ops.activation.definition import coefficients
from cplx_kernels._ops.activation.fusion import Activation
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._ops.product import functions as functional
from cplx_kernels.reference import _four_products

#: Takes the input, the weight, and the bias if the product has one.
Layer = Callable[..., Tensor]

_SPLIT: dict[str, Callable[..., Tensor]] = {
    "relu": torch.relu,
    "leaky_relu": F.leaky_relu,
    "gelu": F.gelu,
    "silu": F.silu,
    "split_tanh": torch.tanh,
    "split_sigmoid": torch.sigmoid,
    "softshrink": F.softshrink,
}
_PLAIN: dict[str, Callable[..., Tensor]] = {
    "real": torch.real,
    "modrelu": lambda z, b: torch.relu(z.abs() + b) * torch.sgn(z),
    "cardioid": lambda z: z * (0.5 + 0.5 * torch.cos(z.angle())),
    "gabor": lambda z, omega, s: torch.exp(1j * omega * z - s * s * (z.real**2 + z.imag**2)),
    "odd_rational": lambda z: z / (1 + z.real**2 + z.imag**2),
    "log_cosh": lambda z: torch.log(torch.cosh(z)),
}


def _prelu(z: Tensor, slopes: Tensor) -> Tensor:
    """One call of torch's kernel, to which each part of each feature is a channel."""
    parts = torch.view_as_real(z).reshape(-1, 2 * len(slopes))
    y = F.prelu(parts, torch.view_as_real(slopes).flatten())
    return torch.view_as_complex(y.view(*z.shape, 2))


def plain(activation: Activation) -> Callable[[Tensor], Tensor]:
    """The activation in plain torch. A split one runs once, on both parts."""
    name, constants, parameter = activation._unpack()
    if name in _SPLIT:
        split = _SPLIT[name]
        return lambda z: torch.view_as_complex(split(torch.view_as_real(z), *constants))
    if name == "prelu":
        assert parameter is not None
        return lambda z: _prelu(z, parameter)
    function = _PLAIN.get(name, ACTIVATIONS[name].function)
    if parameter is not None and parameter.is_complex():  # It is put together anew at each call.
        return lambda z: function(z, *coefficients(*activation._unpack()[1:]))
    arguments = coefficients(constants, parameter)
    return lambda z: function(z, *arguments)


def native(activation: Activation) -> Layer:
    act = plain(activation)
    return lambda x, weight, bias: act(F.linear(x, weight, bias))


def naive(activation: Activation) -> Layer:
    name, constants, _ = activation._unpack()
    act = plain(activation)

    def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        re, im = _four_products(x, weight, bias)
        if name in _SPLIT:
            return torch.complex(_SPLIT[name](re, *constants), _SPLIT[name](im, *constants))
        return act(torch.complex(re, im))

    return layer


def expand(weight: Tensor, real_input: bool) -> Tensor:
    """The real matrix that maps an interleaved (or real) input to an interleaved output."""
    if real_input:
        return torch.stack([weight.real, weight.imag], 1).flatten(0, 1)
    rows = torch.view_as_real(weight.conj_physical()), torch.view_as_real(weight).flip(-1)
    return torch.stack(rows, 1).view(2 * weight.shape[0], -1)


def augmented(activation: Activation, expanded: Tensor | None) -> Layer:
    """One real product. Inference is given the weight already `expanded`; training cannot be."""
    act = plain(activation)

    def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        matrix = expand(weight, not x.is_complex()) if expanded is None else expanded
        rows = torch.view_as_real(x).flatten(1) if x.is_complex() else x
        z = F.linear(rows, matrix, torch.view_as_real(bias).flatten())
        return act(torch.view_as_complex(z.view(len(x), -1, 2)))

    return layer


def compiled(activation: Activation, complex_wrapper: bool) -> Layer:
    # Shapes are static, and each is a recompilation of the same code.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
    layer = torch.compile(native(activation), dynamic=False, fullgraph=True)
    if not complex_wrapper:
        return layer

    # The setting is read only while compiling, so it need not cost anything on later calls.
    with_wrapper = torch._functorch.config.patch(enable_complex_wrapper=True)
    act = plain(activation)
    wrapped = torch.compile(
        lambda x, weight, bias: act(F.linear(x, weight, bias)), dynamic=False, fullgraph=True
    )
    calls = iter([with_wrapper(wrapped)])
    return lambda *arguments: next(calls, wrapped)(*arguments)


def native_grouped(activation: Activation) -> Layer:
    act = plain(activation)
    return lambda x, weight, bias: act(torch.einsum("mgi,goi->mgo", x, weight) + bias)


def native_modewise(x: Tensor, weight: Tensor) -> Tensor:
    return torch.einsum("bixy,ioxy->boxy", x, weight)


def ours(kind: str, activation: Activation, precision: str) -> Layer:
    if kind == "modewise":
        return lambda x, weight: functional.modewise_linear(x, weight, precision=precision)
    function = functional.linear if kind == "dense" else functional.grouped_linear
    return lambda x, weight, bias: function(x, weight, bias, activation, precision=precision)
