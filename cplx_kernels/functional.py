"""The fused products: pick a back end, then call its op."""

from torch import Tensor

from cplx_kernels import reference
from cplx_kernels._backend import ops_for
from cplx_kernels._checks import check_precision
from cplx_kernels.activations import Activation, unpack

__all__ = ["linear", "matmul", "modewise_linear"]


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | Activation | None = None,
    *,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(x @ weight.T + bias) in one kernel.

    Args:
        x: (..., in). Either this or the weight may be real, at half the arithmetic.
        weight: (out, in).
        bias: (out,), or None.
        activation: None, a name such as "relu", or an activation module of `ck.nn`.
        precision: "highest", "high" or "medium". None follows torch: "high" on CUDA where torch's
            settings allow TF32, else "highest".

    Returns:
        (..., out): complex, or real where the activation is real-valued.
    """
    check_precision(precision)
    name, constants, parameter = unpack(activation)
    ops = ops_for(x, weight, bias, parameter)
    if ops is None:
        return reference.linear(x, weight, bias, activation)
    return ops.linear(x, weight, bias, name, constants, parameter, precision)


def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    activation: str | Activation | None = None,
    *,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(a @ b + bias) in one kernel, broadcasting as `torch.matmul` does.

    The bias is (N,) or (..., 1, N). The other arguments are those of `linear`.
    """
    check_precision(precision)
    name, constants, parameter = unpack(activation)
    ops = ops_for(a, b, bias, parameter)
    if ops is None:
        return reference.matmul(a, b, bias, activation)
    return ops.matmul(a, b, bias, name, constants, parameter, precision)


def _grouped_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | Activation | None = None,
    *,
    precision: str | None = None,
) -> Tensor:
    check_precision(precision)
    name, constants, parameter = unpack(activation)
    ops = ops_for(x, weight, bias, parameter)
    if ops is None:
        return reference._grouped_linear(x, weight, bias, activation)
    return ops.grouped_linear(x, weight, bias, name, constants, parameter, precision)


def modewise_linear(x: Tensor, weight: Tensor, *, precision: str | None = None) -> Tensor:
    """Mix channels with a separate weight for every mode: "bi...,io...->bo...".

    Args:
        x: (batch, in, modes...), with up to four mode axes read where they lie, sliced or not.
        weight: (in, out, modes...), likewise.
        precision: as for `linear`.
    """
    check_precision(precision)
    ops = ops_for(x, weight, None, None)
    if ops is None:
        return reference.modewise_linear(x, weight)
    return ops.modewise_linear(x, weight, precision)
