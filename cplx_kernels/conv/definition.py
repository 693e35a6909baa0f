"""The op `convolution` in plain torch, with the checks whose messages users see."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Size, Tensor
from torch._prims_common import suggest_memory_format

from cplx_kernels._checks import check_precision, check_shapes, common_dtype
from cplx_kernels._layouts import dense
from cplx_kernels._pointwise import activate_along
from cplx_kernels._routing import register, register_flops
from cplx_kernels.conv.augmented import contract

_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _check_channels(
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


def _output_size(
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


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    name: str,
    constants: Sequence[float],
    parameter: Tensor | None,
    window: Sequence[int],
    extra: Sequence[int],
    groups: int,
    transposed: bool,
    precision: str | None,
) -> Tensor:
    """`window` has the strides, the paddings and the dilations. `extra` is what each axis gains at
    its end: more padding, or if transposed more output."""
    check_precision(precision)
    dtype = common_dtype(x=x, weight=weight, bias=bias)
    _check_channels(x, weight, bias, len(extra), groups, transposed)
    size = _output_size(x, weight, window, extra, transposed)
    x, weight = dense(x), dense(weight)
    batch = x if x.dim() == weight.dim() else x.unsqueeze(0)
    last = _LAST.get(weight.dim())
    channels_last = last in (suggest_memory_format(batch), suggest_memory_format(weight))
    z = contract("wide" if transposed else "narrow", batch, weight, size, window, groups, precision)
    z = z if channels_last else z.contiguous()
    y = activate_along(z, None if bias is None else bias.to(dtype), name, constants, parameter, 1)
    return y if x.dim() == weight.dim() else y.squeeze(0)


def _flops(a: Size, b: Size, *rest: Any, out_shape: Any, **_: Any) -> int:
    """What torch counts for its own complex convolution, which is three real ones."""
    out = out_shape[0]
    narrow, weight = {"wide": (a, b), "weight": (b, out), "narrow": (out, b)}[rest[4]]
    return 6 * narrow[0] * math.prod(narrow[2:]) * math.prod(weight)


register("convolution", convolution)
register_flops("_convolution", _flops)
