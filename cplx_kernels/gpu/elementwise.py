"""Launchers of an activation on its own, and of its backward pass."""

import torch
from torch import Tensor

from cplx_kernels.gpu.kernels import elementwise as kernels
from cplx_kernels.gpu.kernels.formulas import derivative, formula
from cplx_kernels.gpu.launch import cdiv, current_chip
from cplx_kernels.gpu.problem import group_strides, two_constants

#: Up to this many blocks of rows, one program sums a whole column and there is no second launch.
_SHORT = 8


def _block(result: Tensor) -> tuple[int, int, int]:
    """Rows, columns, and the block's axis of rows: the last one if they are dense in memory."""
    m, n = result.shape[-2:]
    if n > 1 and result.stride(-1) == 1:
        return (32, 32, 0) if n > 8 else (128, 8, 0)
    return (1024, 1, 1) if m > 512 or n == 1 else (128, 8, 1) if m > 32 else (32, 32, 1)


def activate(
    z: Tensor,
    bias: Tensor | None,
    parameter: Tensor | None,
    y: Tensor,
    kept_z: Tensor | None,
    activation: str,
    constants: list[float],
) -> None:
    """Write kept_z = z + bias and y = activation(z + bias).

    z is (M, N) or (G, M, N), real or complex, with `bias` and `parameter` (N,) or (G, N). All may
    have any strides, but `kept_z` has those of y.
    """
    groups, m, n = (1, *y.shape)[-3:]
    rows, columns, row_axis = _block(y)
    strides = (
        *group_strides(z, 3),
        *group_strides(y, 3),
        *group_strides(bias, 2),
        *group_strides(parameter, 2),
    )
    with torch.cuda.device(y.get_device()):
        kernels.activate(
            groups * cdiv(m, rows) * cdiv(n, columns),
            (z, y, kept_z, bias, parameter),
            (m, n, *strides, *two_constants(constants)),
            (rows, columns, row_axis, formula(activation)),
            warps=8,
        )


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

    `saved` is the output or the pre-activation, as the table of activations says. `grad`, `saved`
    and dz are (M, N) or (G, M, N), with any strides; `dbias` and `dparameter` are contiguous.
    """
    groups, m, n = (1, *dz.shape)[-3:]
    rows, columns, row_axis = _block(dz)
    strips = groups * cdiv(n, columns)
    with torch.cuda.device(dz.get_device()):
        wanted = 1 if m <= _SHORT * rows else cdiv(8 * current_chip().processors, strips)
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
            *group_strides(dz, 3),
            *group_strides(parameter, 2),
        )
        kernels.pull_back(
            chunks * strips,
            (grad, saved, parameter, dz, *partials),
            (groups, m, n, span, *strides, *two_constants(constants)),
            (rows, columns, row_axis, derivative(activation)),
            warps=8,
        )
        for total, partial in zip(totals, partials, strict=True):
            if partial is not None and partial is not total:
                torch.sum(partial, 0, out=total)
