"""Pooling and resampling of complex tensors."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._ops.pool.checks import check_rank, kernel_arguments
from cplx_kernels._ops.pool.definition import (
    gathered,
    is_channels_last,
    largest_moduli,
    on_parts,
    on_planes,
)
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.checks import check_tensors
from cplx_kernels._runtime.routing import shortcut, suits_kernels
from cplx_kernels._runtime.tracing import traced_whole
from cplx_kernels._runtime.transformable import is_transformed
from cplx_kernels._runtime.trust import Random, checked
from cplx_kernels._runtime.wrapper import expect_our_ops

Sizes = int | Sequence[int]
#: In pixels of a channel.
_MOST_REORDERED = 1 << 15


def _image(axes: int, dtype: torch.dtype, last: bool = False) -> Random:
    return Random((2, 3, *(11, 8, 5)[:axes]), dtype, channels_last=last)


def _real_example(part: Tensor, name: str, arguments: Any, options: Any) -> tuple[Any, ...]:
    window: Any = (3,) if name.startswith("adaptive") else (3, 2, 1)
    if name == "interpolate":
        window = None, 2, *arguments[2:]
    return _image(part.dim() - 2, torch.float32), name, window, ()


@checked("torch's pooling or resampling", _real_example)
def _real(part: Tensor, name: str, arguments: Any, options: Any) -> Tensor:
    """A function of `torch.nn.functional`. Its options are pairs of a name and a value."""
    return getattr(F, name)(part, *arguments, **dict(options))


def _max_example(x: Tensor, axes: int, window: tuple[Any, ...]) -> tuple[Any, ...]:
    return _image(axes, torch.complex64, is_channels_last(x)), axes, (3, 2, 1, 1, False)


@checked("max pooling", _max_example)
def _pool_by_modulus(x: Tensor, axes: int, window: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
    """The result and its indices. `window` is torch's arguments from kernel_size to ceil_mode."""
    if x.dim() == axes + 1:
        y, pixels = _pool_by_modulus(x[None], axes, window)
        return y[0], pixels[0]
    last = is_channels_last(x)

    def stacked(tensor: Tensor) -> Tensor:
        """(N, planes, axes..., inner), in the order of memory. Channels are planes, or inner."""
        return tensor.movedim(1, -1).unsqueeze(1) if last else tensor.unsqueeze(-1)

    def unstacked(stack: Tensor) -> Tensor:
        return stack.squeeze(1).movedim(-1, 1) if last else stack.squeeze(-1)

    on_kernel = x.is_cpu and x.dtype == torch.complex64 and suits_kernels(x)
    described = kernel_arguments(x.shape[2:], window) if on_kernel else None
    if described is None or is_transformed() or backends.binding is None:
        pixels = stacked(largest_moduli(x, window))
        return unstacked(gathered(stacked(x), pixels)), unstacked(pixels)
    expect_our_ops()
    y, pixels = torch.ops.cplx_kernels._max_pool(stacked(x), *described)
    return unstacked(y), unstacked(pixels)


def _named(name: str, axes: int, function: Callable[..., Any]) -> Callable[..., Any]:
    """Make one of a family of 1-d, 2-d and 3-d functions look as if it had been written out."""
    function.__name__ = function.__qualname__ = f"{name}{axes}d"
    shape, halved = (", ".join([size] * axes) for size in "42")
    options = "kernel_size, stride, padding, ceil_mode, count_include_pad"
    options += ", divisor_override" * (axes > 1)
    function.__doc__ = (function.__doc__ or "").format(
        name=function.__name__,
        sizes=("L", "H, W", "D, H, W")[axes - 1],
        options="output_size" if name.startswith("adaptive") else options,
        shape=shape,
        halved=halved,
    )
    return traced_whole(function)


def _max_pool_of(axes: int) -> Callable[..., Any]:
    def max_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """Take the element of largest modulus in each window, with its phase.

        The indices and the rules for ties and NaN are those of `torch.nn.functional.{name}` on the
        moduli.

        Args:
            input: ([N,] C, {sizes}). A real one is pooled by its absolute value, and stays real.
            kernel_size, stride, padding, dilation: the window, as in torch.
            ceil_mode: round the output's size up instead of down.
            return_indices: also return where each element was found.

        Returns:
            ([N,] C, ...), with the sizes that torch gives, or that and the indices.

        Examples:
            >>> ck.{name}(torch.randn(1, 3, {shape}, dtype=torch.complex64), 2).shape
            torch.Size([1, 3, {halved}])
        """
        if not return_indices:
            sizes = kernel_size, stride or kernel_size, padding, dilation
            if (small := shortcut("small_max_pool", input, axes, sizes, ceil_mode)) is not None:
                return small
        check_rank(input, axes)
        window = kernel_size, stride, padding, dilation, ceil_mode
        y, indices = _pool_by_modulus(input, axes, window)
        return (y, indices) if return_indices else y

    return _named("max_pool", axes, max_pool)


def _mean_pool_of(name: str, axes: int) -> Callable[..., Tensor]:
    # Global pooling is a plain sum, which needs no change of layout in either direction.
    whole = [1], [(1,) * axes], [[1] * axes]

    def pool(input: Tensor, *arguments: Any, **options: Any) -> Tensor:
        """Take the mean of each window: f(Re x) + i f(Im x), with f the real pool of this name.

        Args:
            input: ([N,] C, {sizes}).
            *arguments, **options: those of `torch.nn.functional.{name}`, namely
                {options}.

        Returns:
            ([N,] C, ...), with the sizes that torch gives.

        Examples:
            >>> ck.{name}(torch.randn(1, 3, {shape}, dtype=torch.complex64), 2).shape
            torch.Size([1, 3, {halved}])
        """
        if name == "adaptive_avg_pool" and [*arguments, *options.values()] in whole:
            check_rank(input, axes)
            # A mean's gradient divides every element, and it takes no integers.
            if input.is_complex() and not input.requires_grad:
                return input.mean(tuple(range(-axes, 0)), keepdim=True)
            total = input.sum(tuple(range(-axes, 0)), keepdim=True)
            return total / math.prod(input.shape[-axes:])
        call = f"{name}{axes}d", arguments, tuple(options.items())
        return on_parts(lambda parts: _real(parts, *call), axes, input)

    return _named(name, axes, pool)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool_of, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(functools.partial(_mean_pool_of, "avg_pool"), (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(
    functools.partial(_mean_pool_of, "adaptive_avg_pool"), (1, 2, 3)
)


@traced_whole
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resample as f(Re x) + i f(Im x), where f is `torch.nn.functional.interpolate`.

    Every mode is linear, so turning the input's phase turns the output's by the same angle.

    Args:
        input: (N, C, ...), with one to three axes after C.
        size, scale_factor: the output's size, or its ratio to the input's. Give one of them.
        mode, align_corners, recompute_scale_factor, antialias: as in torch.

    Returns:
        (N, C, *size).

    Examples:
        >>> ck.interpolate(torch.tensor([[[1j, 2]]]), scale_factor=2)
        tensor([[[0.+1.j, 0.+1.j, 2.+0.j, 2.+0.j]]])
    """
    check_tensors(input=input)
    if input.dim() < 3:
        raise RuntimeError(f"input has shape {list(input.shape)}, but must be (N, C, ...)")
    rest = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias

    def resample(part: Tensor) -> Tensor:
        return _real(part, "interpolate", rest, ())

    # Reordering a large image outgrows the cache, and then costs more than channels last saves.
    large = not torch.compiler.is_compiling() and math.prod(input.shape[2:]) > _MOST_REORDERED
    if large and not is_channels_last(input):
        return on_planes(resample, input)
    return on_parts(resample, input.dim() - 2, input)
