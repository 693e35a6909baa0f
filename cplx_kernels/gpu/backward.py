"""Launcher of the activation's backward pass."""

import torch
from torch import Tensor

from cplx_kernels.gpu.kernels.backward import pull_back
from cplx_kernels.gpu.launch import cdiv, current_chip
from cplx_kernels.gpu.problem import group_strides, two_constants

#: Up to this many rows, one program sums a whole column and there is no second launch.
_SHORT = 256


def activation_backward(
    grad: Tensor,
    saved: Tensor,
    parameter: Tensor | None,
    dz: Tensor,
    dbias: Tensor | None,
    dparameter: Tensor | None,
    activation: str,
    constants: list[float],
) -> None:
    """Write the gradient of the pre-activation, and its sums over rows, in one pass.

    `saved` is the output or the pre-activation, as the table of activations says. `grad` and
    `saved` are (M, N) or (G, M, N), with any strides; `dbias` and `dparameter` are contiguous.
    """
    groups, m, n = (1, *dz.shape)[-3:]
    rows, columns = (32, 32) if n > 8 else (128, 8)
    strips = groups * cdiv(n, columns)
    with torch.cuda.device(dz.get_device()):
        wanted = 1 if m <= _SHORT else cdiv(8 * current_chip().processors, strips)
        span = rows * cdiv(m, rows * wanted)
        chunks = cdiv(m, span)
        totals = (dbias, dparameter)
        partials = [
            total if total is None or chunks == 1 else total.new_empty((chunks, *total.shape))
            for total in totals
        ]
        strides = (
            *group_strides(grad, 3),
            *group_strides(saved, 3),
            *group_strides(parameter, 2),
            *group_strides(dz, 3)[:2],
        )
        pull_back(
            chunks * strips,
            (grad, saved, parameter, dz, *partials),
            (groups, m, n, span, *strides, *two_constants(constants)),
            (rows, columns, activation),
            warps=8,
        )
        for total, partial in zip(totals, partials, strict=True):
            if partial is not None and partial is not total:
                torch.sum(partial, 0, out=total)
