"""Pooling and resampling in plain torch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._prims_common import suggest_memory_format

from cplx_kernels._ops.pool.checks import check_rank
from cplx_kernels._runtime.layouts import as_reals
from cplx_kernels._runtime.routing import shortcut

_REAL_POOLS = F.max_pool1d_with_indices, F.max_pool2d_with_indices, F.max_pool3d_with_indices


def is_channels_last(x: Tensor) -> bool:
    return suggest_memory_format(x) != torch.contiguous_format


def largest_moduli(x: Tensor, window: tuple[Any, ...]) -> Tensor:
    """Where each window of (N, C, ...) has its largest modulus, as rounded to x's precision."""
    x = x.detach()  # Halved, a modulus cannot overflow.
    sizes = torch.hypot(0.5 * x.real, 0.5 * x.imag) if x.is_complex() else x.abs()
    return _REAL_POOLS[x.dim() - 3](sizes, *window)[1]


def gathered(stack: Tensor, pixels: Tensor) -> Tensor:
    """The elements of (N, planes, axes..., inner) at indices into its flattened axes."""
    return stack.flatten(2, -2).gather(2, pixels.flatten(2, -2)).view(pixels.shape)


def on_planes(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a real function to each part of (N, C, ...), with channels first."""
    parts = [function(part.contiguous()) for part in ((x.real, x.imag) if x.is_complex() else (x,))]
    output = torch.complex(*parts) if x.is_complex() else parts[0]
    return output.contiguous(memory_format=suggest_memory_format(x))


def on_parts(function: Callable[[Tensor], Tensor], axes: int, input: Tensor) -> Tensor:
    """Apply a real, linear function of each channel to both parts."""
    check_rank(input, axes)
    if input.dim() == axes + 1:
        return on_parts(function, axes, input[None])[0]
    if (small := shortcut("small_on_parts", input, axes, function)) is not None:
        return small
    # On CUDA, torch's gradient of a channels-last average pool leaves out the padding
    # (pytorch#188344).
    if not input.is_cpu:
        return on_planes(function, input)
    if not input.is_complex():
        return function(input)
    # With channels last the parts lie as twice the channels, and torch's CPU kernels are fastest.
    reals = as_reals(input.movedim(1, -1).contiguous())
    result = function(reals.movedim(-1, 1)).movedim(1, -1).contiguous()
    # As `as_complex`, but with no copy, which is safe since nothing else holds the result.
    pairs = torch.ops.aten._unsafe_view(result.flatten(), (*result.shape[:-1], input.shape[1], 2))
    output = torch.view_as_complex(pairs).movedim(-1, 1)
    return output if is_channels_last(input) else output.contiguous()
