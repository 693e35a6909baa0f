"""Max pooling by modulus: a kernel on the CPU, and elsewhere torch's pooling of the moduli."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.autograd import forward_ad

from cplx_kernels._runtime.routing import suits_kernels, wants_plain_torch

#: The kernel's limit for one channel.
_MOST_PIXELS = 1 << 24
_REAL_POOLS = F.max_pool1d_with_indices, F.max_pool2d_with_indices, F.max_pool3d_with_indices


def is_channels_last(x: Tensor) -> bool:
    return suggest_memory_format(x) != torch.contiguous_format


def _sizes(x: Tensor) -> Tensor:
    """Real values in the order of the moduli. float64 holds the square of any float32 exactly."""
    if x.dtype != torch.complex64 or x.device.type == "mps":
        return x.abs()
    return torch.view_as_real(x.resolve_conj()).double().square().sum(-1)


def _kernel_arguments(sizes: Any, window: tuple[Any, ...]) -> tuple[list[int], list[int]] | None:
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


def pool_by_modulus(x: Tensor, axes: int, window: tuple[Any, ...], return_indices: bool) -> Any:
    """`window` is torch's kernel_size, stride, padding, dilation and ceil_mode."""
    if x.dim() == axes + 1:
        output, indices = pool_by_modulus(x[None], axes, window, True)
        return (output[0], indices[0]) if return_indices else output[0]
    last = is_channels_last(x)

    def stacked(tensor: Tensor) -> Tensor:
        """(N, planes, axes..., inner), in the order of memory. Channels are planes, or inner."""
        return tensor.movedim(1, -1).unsqueeze(1) if last else tensor.unsqueeze(-1)

    def unstacked(stack: Tensor) -> Tensor:
        return stack.squeeze(1).movedim(-1, 1) if last else stack.squeeze(-1)

    on_kernel = x.is_cpu and x.dtype == torch.complex64 and suits_kernels(x)
    described = _kernel_arguments(x.shape[2:], window) if on_kernel else None
    stack = stacked(x)
    transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    if described is None or transformed or wants_plain_torch():
        pixels = stacked(_REAL_POOLS[axes - 1](_sizes(x.detach()), *window)[1])
        y = stack.flatten(2, -2).gather(2, pixels.flatten(2, -2)).view(pixels.shape)
    else:
        y, pixels = torch.ops.cplx_kernels._max_pool(stack, *described)
    return (unstacked(y), unstacked(pixels)) if return_indices else unstacked(y)
