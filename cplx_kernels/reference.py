"""The products in plain torch. Devices with no kernel use them, and tests compare with them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike, apply_plainly
from cplx_kernels._ops.product import definition
from cplx_kernels._ops.product.checks import (
    check_linear,
)

__all__ = ["linear", "matmul", "modewise_linear", "naive_linear"]


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: ActivationLike = None,
) -> Tensor:
    """Compute activation(x @ weight.T + bias) with torch's own complex product.

    Args:
        x: (..., in). Either this or the weight may be real.
        weight: (out, in).
        bias: (out,), or None.
        activation: as for `ck.linear`.

    Returns:
        (..., out).

    Examples:
        >>> ck.reference.linear(torch.tensor([1 + 2j]), torch.tensor([[1j]]), activation="relu")
        tensor([0.+1.j])
    """
    return definition.linear(x, weight, bias, activation)


def _four_products(x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    """The two parts of x @ weight.T + bias. A real operand needs only two of the products."""
    bias_re, bias_im = (None, None) if bias is None else (bias.real, bias.imag)
    if not x.is_complex():
        return F.linear(x, weight.real, bias_re), F.linear(x, weight.imag, bias_im)
    if not weight.is_complex():
        return F.linear(x.real, weight, bias_re), F.linear(x.imag, weight, bias_im)
    return (
        F.linear(x.real, weight.real, bias_re) - F.linear(x.imag, weight.imag),
        F.linear(x.imag, weight.real, bias_im) + F.linear(x.real, weight.imag),
    )


def naive_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: ActivationLike = None,
) -> Tensor:
    """Compute activation(x @ weight.T + bias) from four real products, as a baseline.

    Args:
        x: (..., in). Either this or the weight may be real.
        weight: (out, in).
        bias: (out,), or None.
        activation: as for `ck.linear`.

    Returns:
        (..., out).

    Examples:
        >>> ck.reference.naive_linear(torch.tensor([1 + 2j]), torch.tensor([[1j]]))
        tensor([-2.+1.j])
    """
    dtype = check_linear(x, weight, bias)
    parts = _four_products(x, weight, None if bias is None else bias.to(dtype))
    return apply_plainly(torch.complex(*parts), activation)


def matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, activation: ActivationLike = None
) -> Tensor:
    """Compute activation(a @ b + bias) with `torch.matmul`.

    Args:
        a: (..., M, K), or (K,). Either this or b may be real.
        b: (..., K, N), or (K,).
        bias: (N,), (..., 1, N), or None.
        activation: as for `ck.linear`.

    Returns:
        (..., M, N), without the axis that a vector operand lacks.

    Examples:
        >>> a = torch.tensor([[3 + 4j, 1j]])
        >>> ck.reference.matmul(a, a.mH, activation="real")
        tensor([[26.]])
    """
    return definition.matmul(a, b, bias, activation)


def modewise_linear(x: Tensor, weight: Tensor) -> Tensor:
    """Compute `torch.einsum("bi...,io...->bo...", x, weight)`, without broadcasting.

    Args:
        x: (batch, in, modes...). Either this or the weight may be real.
        weight: (in, out, modes...).

    Returns:
        (batch, out, modes...).

    Examples:
        >>> ck.reference.modewise_linear(torch.ones(1, 1, 2), torch.tensor([[[1j, 3 + 0j]]]))
        tensor([[[0.+1.j, 3.+0.j]]])
    """
    return definition.modewise_linear(x, weight)
