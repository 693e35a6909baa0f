"""What each product asks of its operands, and the message if they fall short.

Each check returns the complex type of the result.
"""

import torch
from torch import Tensor

from cplx_kernels._runtime.checks import broadcasts, check_shapes, common_dtype


def check_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> torch.dtype:
    dtype = common_dtype(x=x, weight=weight, bias=bias)
    fit = x.dim() >= 1 and weight.dim() == 2 and x.shape[-1] == weight.shape[1]
    check_shapes(fit, "they must be (..., in) and (out, in)", x=x, weight=weight)
    if bias is not None:
        fit = bias.shape == weight.shape[:1]
        check_shapes(fit, "they must be (out,) and (out, in)", bias=bias, weight=weight)
    return dtype


def check_grouped_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> torch.dtype:
    dtype = common_dtype(x=x, weight=weight, bias=bias)
    fit = x.dim() >= 2 and weight.dim() == 3 and x.shape[-2:] == weight.shape[::2]
    check_shapes(fit, "they must be (..., groups, in) and (groups, out, in)", x=x, weight=weight)
    if bias is not None:
        needed = "they must be (groups, out) and (groups, out, in)"
        check_shapes(bias.shape == weight.shape[:2], needed, bias=bias, weight=weight)
    return dtype


def check_matmul(a: Tensor, b: Tensor, bias: Tensor | None) -> torch.dtype:
    dtype = common_dtype(a=a, b=b, bias=bias)
    fit = a.dim() >= 1 and b.dim() >= 1 and a.shape[-1] == b.shape[max(b.dim() - 2, 0)]
    fit = fit and broadcasts(a.shape[:-2], b.shape[:-2])
    check_shapes(fit, "they must be (..., M, K) and (..., K, N) and broadcast", a=a, b=b)
    if bias is not None:
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        m, n = a.shape[-2] if a.dim() > 1 else 1, b.shape[-1] if b.dim() > 1 else 1
        row = (*batch, 1, n)
        fit = 1 <= bias.dim() <= len(row) and bias.shape[-1] == n
        fit = fit and all(i in (1, j) for i, j in zip(bias.shape[::-1], row[::-1], strict=False))
        needed = "bias must be (N,) or (..., 1, N) and broadcast"
        check_shapes(fit, needed, bias=bias, product=(*batch, m, n))
    return dtype


def check_modewise_linear(x: Tensor, weight: Tensor) -> torch.dtype:
    dtype = common_dtype(x=x, weight=weight)
    fit = x.dim() >= 2 and weight.dim() >= 2 and x.shape[1] == weight.shape[0]
    needed = "they must be (batch, in, modes...) and (in, out, modes...)"
    check_shapes(fit and x.shape[2:] == weight.shape[2:], needed, x=x, weight=weight)
    return dtype
