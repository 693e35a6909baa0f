"""The products in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike, apply_plainly
from cplx_kernels._ops.product.checks import (
    check_grouped_linear,
    check_linear,
    check_matmul,
    check_modewise_linear,
)
from cplx_kernels._runtime.layouts import dense, is_sparse, product


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: ActivationLike = None
) -> Tensor:
    dtype = check_linear(x, weight, bias)
    bias = None if bias is None else dense(bias).to(dtype)
    if is_sparse(x) or is_sparse(weight):
        z = product(x, weight.t(), dtype)
        z = z if bias is None else dense(z) + bias
    else:
        z = F.linear(x.to(dtype), weight.to(dtype), bias)
    return apply_plainly(z, activation)


def matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, activation: ActivationLike = None
) -> Tensor:
    dtype = check_matmul(a, b, bias)
    z = product(
        a if a.dim() > 1 else dense(a)[None], b if b.dim() > 1 else dense(b)[:, None], dtype
    )
    if bias is not None:
        z = dense(z) + dense(bias)
    y = apply_plainly(z, activation)
    y = y if a.dim() > 1 else y.squeeze(-2)
    return y if b.dim() > 1 else y.squeeze(-1)


def grouped_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: ActivationLike = None
) -> Tensor:
    dtype = check_grouped_linear(x, weight, bias)
    z = torch.einsum("...gi,goi->...go", dense(x).to(dtype), dense(weight).to(dtype))
    if bias is not None:
        z = dense(z) + dense(bias)
    return apply_plainly(z, activation)


def modewise_linear(x: Tensor, weight: Tensor) -> Tensor:
    dtype = check_modewise_linear(x, weight)
    return torch.einsum("bi...,io...->bo...", dense(x).to(dtype), dense(weight).to(dtype))
