"""The op `convolution` in plain torch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from cplx_kernels._ops.activation.definition import activate_along
from cplx_kernels._ops.conv.augmented import contract
from cplx_kernels._ops.conv.checks import check_channels, output_size
from cplx_kernels._runtime.checks import check_precision, common_dtype
from cplx_kernels._runtime.layouts import dense

_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def sums_in_torch(*arguments: Any, channels_last: bool) -> Tensor:
    z = contract(*arguments)
    return z.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else z.contiguous()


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
    *,
    sums: Callable[..., Tensor] = sums_in_torch,
    activate: Callable[..., Tensor] = activate_along,
) -> Tensor:
    """`window` has the strides, the paddings and the dilations. `extra` is what each axis gains at
    its end: more padding, or if transposed more output."""
    check_precision(precision)
    dtype = common_dtype(x=x, weight=weight, bias=bias)
    check_channels(x, weight, bias, len(extra), groups, transposed)
    size = output_size(x, weight, window, extra, transposed)
    x, weight = dense(x), dense(weight)
    batch = x if x.dim() == weight.dim() else x.unsqueeze(0)
    formats = suggest_memory_format(batch), suggest_memory_format(weight)
    operands = "wide" if transposed else "narrow", batch, weight
    last = _LAST.get(weight.dim()) in formats
    z = sums(*operands, size, window, groups, precision, channels_last=last)
    y = activate(z, None if bias is None else bias.to(dtype), name, constants, parameter, 1)
    return y if x.dim() == weight.dim() else y.squeeze(0)
