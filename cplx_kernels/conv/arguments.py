"""Turns torch's ways of giving strides, paddings and dilations into the op's arguments."""

import operator
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from cplx_kernels._checks import check_tensors
from cplx_kernels.activations import ActivationLike, run_fused
from cplx_kernels.conv import definition  # noqa: F401, which registers the op

#: One value for all spatial axes, or one for each.
PerAxis = int | Sequence[int]
_LARGEST = 2**31 - 1


def per_axis(name: str, value: Any, axes: int, least: int) -> tuple[int, ...]:
    given = value if isinstance(value, Sequence) else (value,)
    try:
        values = tuple(operator.index(n) for n in given)
    except TypeError:
        raise TypeError(
            f"{name} must be an integer or a tuple of them, but got {value!r}"
        ) from None
    if len(values) not in (1, axes):
        raise ValueError(f"{name} is {value}, but must have one value or {axes}")
    if min(values) < least or max(values) > _LARGEST:
        raise ValueError(f"{name} is {value}, but must be between {least} and {_LARGEST}")
    return values * (axes // len(values))


def convolve(
    axes: int,
    operands: tuple[Tensor, Tensor, Tensor | None],
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
    output_padding: PerAxis | None,
    activation: ActivationLike,
    precision: str | None,
) -> Tensor:
    """Any of the six functions. It is a transposed one unless `output_padding` is None."""
    stride, dilation = per_axis("stride", stride, axes, 1), per_axis("dilation", dilation, axes, 1)
    (groups,) = per_axis("groups", groups, 1, 1)
    transposed = output_padding is not None
    extra = per_axis("output_padding", output_padding, axes, 0) if transposed else (0,) * axes
    if not isinstance(padding, str):
        padding = per_axis("padding", padding, axes, 0)
    elif transposed or padding not in ("same", "valid"):
        allowed = "integers" if transposed else "integers, 'same' or 'valid'"
        raise ValueError(f"padding is {padding!r}, but must be {allowed}")
    elif padding == "valid":
        padding = extra
    elif max(stride) > 1:
        raise ValueError(f"padding='same' needs a stride of 1, but the stride is {stride}")
    else:
        if not hasattr(operands[1], "shape"):
            check_tensors(weight=operands[1])
        # A weight with too few axes is left to the op's checks.
        kernel = (1,) * axes + operands[1].shape
        totals = [d * (kernel[i - axes] - 1) for i, d in enumerate(dilation)]
        padding, extra = tuple(n // 2 for n in totals), tuple(n % 2 for n in totals)
    options = stride + padding + dilation, extra, groups, transposed, precision
    return run_fused("convolution", operands, activation, *options, dim=-axes - 1)
