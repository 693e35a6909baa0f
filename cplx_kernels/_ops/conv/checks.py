"""What a convolution asks of its window and its operands."""

import operator
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from cplx_kernels._runtime.checks import check_shapes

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


def check_channels(
    x: Tensor, weight: Tensor, bias: Tensor | None, axes: int, groups: int, transposed: bool
) -> None:
    form = "(in, out / groups, kernel...)" if transposed else "(out, in / groups, kernel...)"
    fit = x.dim() - axes in (1, 2) and weight.dim() - axes == 2
    needed = f"they must be ([batch,] in, size...) and {form}, with {axes} spatial axes"
    check_shapes(fit, needed, x=x, weight=weight)
    rows, columns = weight.shape[:2]
    check_shapes(rows % groups == 0, f"groups={groups} must divide its first axis", weight=weight)
    inputs, outputs = (rows, columns * groups) if transposed else (columns * groups, rows)
    if x.shape[-axes - 1] != inputs:
        needed = f"with groups={groups} that weight needs {inputs} input channels"
        check_shapes(False, f"{needed}, not {x.shape[-axes - 1]}", x=x, weight=weight)
    if bias is not None and bias.shape != (outputs,):
        check_shapes(False, f"the layer has {outputs} output channels", bias=bias, weight=weight)


def output_size(
    x: Tensor, weight: Tensor, window: Sequence[int], extra: Sequence[int], transposed: bool
) -> list[int]:
    axes, size = len(extra), []
    for i, (length, taps) in enumerate(zip(x.shape[-axes:], weight.shape[2:], strict=True)):
        check_shapes(length > 0 and taps > 0, "no spatial axis may be empty", x=x, weight=weight)
        stride, padding, dilation = window[i::axes]
        reach = dilation * (taps - 1) + 1
        if transposed and extra[i] >= max(stride, dilation):
            raise RuntimeError(
                f"output_padding is {list(extra)}, but must be smaller than the stride "
                f"{list(window[:axes])} or the dilation {list(window[2 * axes :])}"
            )
        if transposed:
            size.append((length - 1) * stride + reach - 2 * padding + extra[i])
        else:
            size.append((length + 2 * padding + extra[i] - reach) // stride + 1)
        if size[-1] < 1:
            cause = (
                f"a padding of {padding} leaves no output"
                if transposed
                else f"the kernel spans {reach} and the padded input only {length + 2 * padding}"
            )
            check_shapes(False, f"along spatial axis {i} {cause}", x=x, weight=weight)
    return size
