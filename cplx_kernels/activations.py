"""What an `activation` argument means, and applying it in plain torch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cplx_kernels._checks import check_parameter
from cplx_kernels._table import ACTIVATIONS, Start, row_of

#: An activation as the ops take it: name, constants, learnable parameter.
Unpacked = tuple[str, tuple[float, ...], Tensor | None]


def coefficients(constants: Sequence[float], parameter: Tensor | None) -> Sequence[float | Tensor]:
    """What an activation's formulas take: the constants, or the parameter's one or two parts."""
    if parameter is None:
        return constants
    return (parameter.real, parameter.imag) if parameter.is_complex() else (parameter,)


def start_of(activation: Unpacked, is_complex: bool) -> Start:
    """Where the pre-activations of a complex or a real layer should start."""
    row = ACTIVATIONS[activation[0]]
    start = row.start if is_complex else row.real_start or row.start
    return start(*coefficients(*activation[1:])) if callable(start) else start


def activate(z: Tensor, name: str, constants: Sequence[float], parameter: Tensor | None) -> Tensor:
    """Apply an activation in plain torch."""
    return ACTIVATIONS[name].function(z, *coefficients(constants, parameter))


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
