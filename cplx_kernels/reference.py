"""Plain-torch definitions: the oracle of the tests, and the path of devices with no kernel."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._checks import broadcasts, check_shapes, common_dtype
from cplx_kernels._layouts import dense, is_sparse, product
from cplx_kernels.activations import ActivationLike, apply_plainly

__all__ = ["linear", "matmul", "modewise_linear", "naive_linear"]


def _check_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> torch.dtype:
    dtype = common_dtype(x=x, weight=weight, bias=bias)
    fit = x.dim() >= 1 and weight.dim() == 2 and x.shape[-1] == weight.shape[1]
    check_shapes(fit, "they must be (..., in) and (out, in)", x=x, weight=weight)
    if bias is not None:
        fit = bias.shape == weight.shape[:1]
        check_shapes(fit, "they must be (out,) and (out, in)", bias=bias, weight=weight)
    return dtype


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: ActivationLike = None,
) -> Tensor:
    """Torch's own complex product, then the activation."""
    dtype = _check_linear(x, weight, bias)
    bias = None if bias is None else dense(bias).to(dtype)
    if is_sparse(x) or is_sparse(weight):
        z = product(x, weight.t(), dtype)
        z = z if bias is None else dense(z) + bias
    else:
        z = F.linear(x.to(dtype), weight.to(dtype), bias)
    return apply_plainly(z, activation)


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
    """Four real products, then the activation."""
    dtype = _check_linear(x, weight, bias)
    parts = _four_products(x, weight, None if bias is None else bias.to(dtype))
    return apply_plainly(torch.complex(*parts), activation)


def matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, activation: ActivationLike = None
) -> Tensor:
    """`torch.matmul`, the bias, then the activation."""
    dtype = common_dtype(a=a, b=b, bias=bias)
    fit = a.dim() >= 1 and b.dim() >= 1 and a.shape[-1] == b.shape[max(b.dim() - 2, 0)]
    fit = fit and broadcasts(a.shape[:-2], b.shape[:-2])
    check_shapes(fit, "they must be (..., M, K) and (..., K, N) and broadcast", a=a, b=b)
    z = product(
        a if a.dim() > 1 else dense(a)[None], b if b.dim() > 1 else dense(b)[:, None], dtype
    )
    if bias is not None:
        fit = 1 <= bias.dim() <= z.dim() and bias.shape[-1] == z.shape[-1]
        fit = fit and (bias.dim() == 1 or bias.shape[-2] == 1)
        fit = fit and all(
            i == 1 or i == j for i, j in zip(bias.shape[::-1], z.shape[::-1], strict=False)
        )
        check_shapes(fit, "bias must be (N,) or (..., 1, N) and broadcast", bias=bias, product=z)
        z = dense(z) + dense(bias)
    y = apply_plainly(z, activation)
    y = y if a.dim() > 1 else y.squeeze(-2)
    return y if b.dim() > 1 else y.squeeze(-1)


def _grouped_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: ActivationLike = None
) -> Tensor:
    dtype = common_dtype(x=x, weight=weight, bias=bias)
    fit = x.dim() >= 2 and weight.dim() == 3 and x.shape[-2:] == weight.shape[::2]
    check_shapes(fit, "they must be (..., groups, in) and (groups, out, in)", x=x, weight=weight)
    z = torch.einsum("...gi,goi->...go", dense(x).to(dtype), dense(weight).to(dtype))
    if bias is not None:
        needed = "they must be (groups, out) and (groups, out, in)"
        check_shapes(bias.shape == weight.shape[:2], needed, bias=bias, weight=weight)
        z = dense(z) + dense(bias)
    return apply_plainly(z, activation)


def modewise_linear(x: Tensor, weight: Tensor) -> Tensor:
    """`torch.einsum("bi...,io...->bo...")`, without broadcasting."""
    dtype = common_dtype(x=x, weight=weight)
    fit = x.dim() >= 2 and weight.dim() >= 2 and x.shape[1] == weight.shape[0]
    needed = "they must be (batch, in, modes...) and (in, out, modes...)"
    check_shapes(fit and x.shape[2:] == weight.shape[2:], needed, x=x, weight=weight)
    return torch.einsum("bi...,io...->bo...", dense(x).to(dtype), dense(weight).to(dtype))
