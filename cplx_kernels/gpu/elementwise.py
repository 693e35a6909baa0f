"""An activation on its own, and its backward pass."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from cplx_kernels.gpu import probes, replay
from cplx_kernels.gpu.kernels import elementwise as kernels
from cplx_kernels.gpu.kernels.formulas import derivative, formula
from cplx_kernels.gpu.launches import FEW_SLICES, add_slices
from cplx_kernels.gpu.plan import Plan, cdiv
from cplx_kernels.gpu.problem import Output, coefficients
from cplx_kernels.gpu.views import View, strided

#: Up to this many blocks of rows, one program sums a whole column and there is no second launch.
_SHORT = 8
_AXES = "group row column"


def _block(result: View) -> tuple[int, int, int]:
    """Rows, columns, and the block's axis of rows: the last one if they are dense in memory."""
    m, n = result.shape[-2:]
    if n > 1 and result.strides[-1] == 1:
        return (32, 32, 0) if n > 8 else (128, 8, 0)
    return (1024, 1, 1) if m > 512 or n == 1 else (128, 8, 1) if m > 32 else (32, 32, 1)


def _small(rows: int, columns: int, row_axis: int, blocks: int = 1) -> tuple[int, int, bool]:
    """A matrix that gets the same block. It ends in a part of one, after whole ones if it can."""
    m = 29 if (rows, row_axis) == (32, 1) else blocks * rows + 3
    return m, 7 if (columns, row_axis) == (8, 0) else columns + 3, bool(row_axis)


def plan_activate(
    plan: Plan,
    z: View,
    bias: View | None,
    parameter: View | None,
    y: View,
    kept_z: View | None,
    activation: str,
    constants: tuple[float, ...],
) -> None:
    groups, m, n = y.with_rank(3).shape
    rows, columns, row_axis = _block(y)
    plan.launch(
        kernels.activate,
        groups * cdiv(m, rows) * cdiv(n, columns),
        warps=8,
        **strided("source", z, _AXES),
        **strided("y", y, _AXES),
        **strided("bias", bias, "group column"),
        **coefficients(parameter, constants),
        z=kept_z,
        m=m,
        n=n,
        ROWS=rows,
        COLUMNS=columns,
        ROW_AXIS=row_axis,
        ACTIVATION=formula(activation),
    )
    like = z, bias, parameter, y, kept_z, activation, constants
    plan.probe = partial(probes.activate, plan_activate, _small(rows, columns, row_axis), like)


def plan_backward(
    plan: Plan,
    grad: View,
    saved: View,
    parameter: View | None,
    dz: View,
    dbias: View | None,
    dparameter: View | None,
    activation: str,
    constants: tuple[float, ...],
) -> None:
    groups, m, n = dz.with_rank(3).shape
    rows, columns, row_axis = _block(dz)
    strips = groups * cdiv(n, columns)
    wanted = 1 if m <= _SHORT * rows else cdiv(8 * plan.chip.processors, strips)
    span = rows * cdiv(m, rows * wanted)
    chunks = cdiv(m, span)
    totals: dict[str, Any] = {"dbias": dbias, "dparameter": dparameter}
    partials: dict[str, Any] = {
        name: plan.empty((chunks, 1, groups, n), total.dtype)
        for name, total in totals.items()
        if total and chunks > 1
    }
    plan.launch(
        kernels.pull_back,
        chunks * strips,
        warps=8,
        **strided("grad", grad, _AXES),
        **strided("saved", saved, _AXES),
        **strided("dz", dz, _AXES),
        **coefficients(parameter, constants),
        **totals | partials,
        groups=groups,
        m=m,
        n=n,
        span=span,
        ROWS=rows,
        COLUMNS=columns,
        ROW_AXIS=row_axis,
        DERIVATIVE=derivative(activation),
    )
    for name, total in totals.items():
        if total and name in partials:
            add_slices(plan, partials[name], Output(total.with_rank(3)))
    like = grad, saved, parameter, dz, dbias, dparameter, activation, constants
    blocks = 1 if not partials else _SHORT if chunks <= FEW_SLICES else FEW_SLICES
    small = _small(rows, columns, row_axis, blocks)
    plan.probe = partial(probes.activation_backward, plan_backward, small, like)


def activate(
    z: Tensor,
    bias: Tensor | None,
    parameter: Tensor | None,
    y: Tensor,
    kept_z: Tensor | None,
    activation: str,
    constants: Sequence[float],
) -> bool:
    """Write kept_z = z + bias and y = activation(z + bias).

    z is (M, N) or (G, M, N), real or complex, with `bias` and `parameter` (N,) or (G, N). All may
    have any strides, but `kept_z` has those of y.
    """
    tensors = z, bias, parameter, y, kept_z
    return replay.run(plan_activate, tensors, (activation, tuple(constants)))


def activation_backward(
    grad: Tensor,
    saved: Tensor,
    parameter: Tensor | None,
    dz: Tensor,
    dbias: Tensor | None,
    dparameter: Tensor | None,
    activation: str,
    constants: Sequence[float],
) -> bool:
    """Write the gradient of the pre-activation, and its sums over rows, in one pass.

    `saved` is the output or the pre-activation, as the table of activations says. `grad`, `saved`
    and dz are (M, N) or (G, M, N), with any strides; `dbias` and `dparameter` are contiguous.
    """
    tensors = grad, saved, parameter, dz, dbias, dparameter
    return replay.run(plan_backward, tensors, (activation, tuple(constants)))
