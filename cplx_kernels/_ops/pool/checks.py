"""What the pools ask of their input, and which windows the kernel takes."""

import math
from typing import Any

from torch import Tensor

from cplx_kernels._runtime.checks import check_tensors

#: The kernel's limit for one channel.
_MOST_PIXELS = 1 << 24


def check_rank(input: Tensor, axes: int) -> None:
    check_tensors(input=input)
    if input.dim() not in (axes + 1, axes + 2):
        raise RuntimeError(
            f"input has shape {list(input.shape)}, but must have {axes + 2} dimensions, or "
            f"{axes + 1} without a batch"
        )


def kernel_arguments(sizes: Any, window: tuple[Any, ...]) -> tuple[list[int], list[int]] | None:
    """The windows along each axis, and their descriptions; or None, to let torch judge them."""
    if math.prod(sizes) > _MOST_PIXELS:
        return None
    taps, stride, padding, dilation, ceil_mode = window
    columns = []
    for given in taps, stride or taps, padding, dilation:
        column = list(given) if isinstance(given, tuple | list) else [given] * len(sizes)
        if len(column) != len(sizes) or not all(type(value) is int for value in column):
            return None
        columns.append(column)
    counts, descriptions = [], []
    for size, taps, stride, padding, dilation in zip(sizes, *columns, strict=True):
        if min(taps, stride, dilation) < 1 or size < 1 or not 0 <= padding <= taps // 2:
            return None
        room = size + 2 * padding - dilation * (taps - 1) - 1
        # With ceil_mode a last window may overhang, unless it would start in the padding.
        last = min(room + stride - 1, size + padding - 1) if ceil_mode else room
        if last < 0:
            return None
        counts.append(last // stride + 1)
        descriptions += [taps, stride, padding, dilation]
    return counts, descriptions
