"""Applies an activation, or its pullback, in plain torch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cplx_kernels._ops.activation.checks import check_parameter
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._runtime.checks import check_shapes, check_tensors
from cplx_kernels._runtime.layouts import dense, is_distributed, is_sparse, over_shards, over_sparse


def coefficients(constants: Sequence[float], parameter: Tensor | None) -> Sequence[float | Tensor]:
    """What an activation's formulas take: the constants, or the parameter's one or two parts."""
    if parameter is None:
        return constants
    return (parameter.real, parameter.imag) if parameter.is_complex() else (parameter,)


def activate(z: Tensor, name: str, constants: Sequence[float], parameter: Tensor | None) -> Tensor:
    """The activation of a complex z, against which the parameter broadcasts."""
    return ACTIVATIONS[name].function(z, *coefficients(constants, parameter))


def pull_back(
    grad: Tensor, saved: Tensor, name: str, constants: Sequence[float], parameter: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The gradient of z, and each element's share of the parameter's."""
    pullback = ACTIVATIONS[name].pullback
    assert pullback is not None
    gradients = pullback(grad, saved, *coefficients(constants, parameter))
    return (gradients, None) if parameter is None else gradients


def along(vector: Tensor, z: Tensor, dim: int) -> Tensor:
    """A value for each feature, or one for all, shaped to broadcast against z."""
    if vector.shape[0] == 1:
        return vector.reshape(())
    return vector.reshape(-1, *[1] * (z.dim() - 1 - dim % z.dim()))


def activate_along(
    z: Tensor,
    bias: Tensor | None,
    name: str,
    constants: Sequence[float],
    parameter: Tensor | None,
    dim: int,
) -> Tensor:
    """The op `activate`: activation(z + bias), with arguments that come straight from the user."""
    check_tensors(z=z, bias=bias)
    paired = ACTIVATIONS[name].per_feature == 2
    if parameter is not None:
        check_parameter(parameter, paired, z, dim)
    if bias is not None:
        fit = -z.dim() <= dim < z.dim() and bias.shape == (z.shape[dim],)
        check_shapes(fit, f"bias must have a value for each index of axis {dim}", bias=bias, z=z)
        z = dense(z) + along(bias, z, dim)
    if name == "identity":
        return _as_complex(z)

    def apply(z: Tensor, parameter: Tensor | None) -> Tensor:
        z = _as_complex(z)
        if parameter is not None:
            parameter = along(parameter.to(z.dtype if paired else z.real.dtype), z, dim)
        return activate(z, name, constants, parameter)

    if is_distributed(z):
        return over_shards(apply, z, parameter, dim)
    if is_sparse(z) and (parameter is None or parameter.numel() == 1):
        return over_sparse(lambda values: apply(values, parameter), z)
    return apply(dense(z), parameter)


def _as_complex(z: Tensor) -> Tensor:
    return z.to(torch.promote_types(z.dtype, torch.complex64))
