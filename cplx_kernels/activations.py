"""The table of activations, which drives the reference path, the tests and the docs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels import _formulas as f
from cplx_kernels._checks import check_parameter


@dataclass(frozen=True)
class Row:
    """One activation. Its functions take the constants, or the learnable parameter, last."""

    function: Callable[..., Tensor]
    #: None where the incoming gradient passes through unchanged.
    pullback: Callable[..., Any] | None
    #: The constants that the bare name stands for.
    defaults: tuple[float, ...] = ()
    real_valued: bool = False
    #: Backward reads the output, so the pre-activation is never written.
    saves_output: bool = False
    learnable: bool = False


ACTIVATIONS: dict[str, Row] = {
    "identity": Row(f.identity, None),
    "tanh": Row(torch.tanh, f.tanh_pullback, saves_output=True),
    "relu": Row(f.relu, f.relu_pullback, saves_output=True),
    "abs2": Row(f.abs2, f.abs2_pullback, real_valued=True),
    "abs": Row(torch.abs, f.abs_pullback, real_valued=True),
    "real": Row(f.real, None, real_valued=True),
    "leaky_relu": Row(f.leaky_relu, f.leaky_relu_pullback, (0.01,)),
    "gelu": Row(f.gelu, f.gelu_pullback),
    "split_tanh": Row(f.split_tanh, f.split_tanh_pullback, saves_output=True),
    "split_sigmoid": Row(f.split_sigmoid, f.split_sigmoid_pullback, saves_output=True),
    "softshrink": Row(f.softshrink, f.softshrink_pullback, (0.5,), saves_output=True),
    "modrelu": Row(f.modrelu, f.modrelu_pullback, learnable=True),
    "zrelu": Row(f.zrelu, f.zrelu_pullback, saves_output=True),
    "cardioid": Row(f.cardioid, f.cardioid_pullback),
    "gabor": Row(f.gabor, f.gabor_pullback, (10.0, 10.0)),
    "gaussian": Row(f.gaussian, f.gaussian_pullback, real_valued=True),
    "lorentzian": Row(f.lorentzian, f.lorentzian_pullback, real_valued=True),
    "odd_rational": Row(f.odd_rational, f.odd_rational_pullback),
}

#: An activation as the ops take it: name, constants, learnable parameter.
Unpacked = tuple[str, tuple[float, ...], Tensor | None]


def row_of(name: str) -> Row:
    if name not in ACTIVATIONS:
        raise ValueError(f"unknown activation {name!r}; choose from {', '.join(ACTIVATIONS)}")
    return ACTIVATIONS[name]


def activate(z: Tensor, name: str, constants: Sequence[float], parameter: Tensor | None) -> Tensor:
    """Apply an activation in plain torch."""
    function = ACTIVATIONS[name].function
    return function(z, *constants) if parameter is None else function(z, parameter)


def pull_back(
    grad: Tensor, saved: Tensor, name: str, constants: Sequence[float], parameter: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The gradient of z in plain torch, and each element's share of the parameter's."""
    pullback = ACTIVATIONS[name].pullback
    assert pullback is not None
    if parameter is None:
        return pullback(grad, saved, *constants), None
    return pullback(grad, saved, parameter)


def activate_checked(z: Tensor, activation: Unpacked, features: int) -> Tensor:
    """As `activate`, for a parameter that comes straight from the user."""
    name, constants, parameter = activation
    if parameter is not None:
        check_parameter(parameter, z, features)
        parameter = parameter.to(z.real.dtype).reshape(parameter.shape if z.dim() else ())
    return activate(z, name, constants, parameter)


class Activation(torch.nn.Module):
    """A complex activation. Works on its own, and is fused when given to a layer or function."""

    name: str

    def _unpack(self) -> Unpacked:
        return self.name, (), None

    def forward(self, z: Tensor) -> Tensor:
        """Apply the activation in plain torch. A real tensor counts as lying on the real axis."""
        z = z.to(torch.promote_types(z.dtype, torch.complex64))
        return activate_checked(z, self._unpack(), z.shape[-1] if z.dim() else 1)


def unpack(activation: str | Activation | None) -> Unpacked:
    """Turn the `activation` argument of a public function into what the ops take."""
    if activation is None:
        return "identity", (), None
    if isinstance(activation, str):
        row = row_of(activation)
        if row.learnable:
            raise ValueError(
                f"activation {activation!r} has a learnable bias, so it needs a module to hold "
                "it: pass ck.nn.ModReLU(...)"
            )
        return activation, row.defaults, None
    if not isinstance(activation, Activation) or type(activation).forward is not Activation.forward:
        raise TypeError(
            "activation must be None, a name, or an activation module of ck.nn with its forward "
            f"unchanged, but got {type(activation).__name__}; apply other functions to the result"
        )
    return activation._unpack()
