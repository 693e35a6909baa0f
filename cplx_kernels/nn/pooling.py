"""Pooling and upsampling layers. Each is torch's, with its arguments, and a complex `forward`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._ops.pool import functions as pooling
from cplx_kernels._runtime.routing import shortcut


def _max_window(layer: Any) -> tuple[Any, ...]:
    window = layer.kernel_size, layer.stride, layer.padding, layer.dilation
    return *window, layer.ceil_mode, layer.return_indices


def _mean_window(layer: Any) -> tuple[Any, ...]:
    return layer.kernel_size, layer.stride, layer.padding, layer.ceil_mode, layer.count_include_pad


class _OnParts(torch.nn.Module):
    """Comes before a linear layer of torch's, which a small input's parts go straight to."""

    #: Those after the channels, or 0 for any number.
    _axes = 0
    _resample: Callable[..., Tensor]

    def forward(self, input: Tensor) -> Tensor:
        small = shortcut("small_on_parts", input, self._axes, super().forward)
        return self._resample(input) if small is None else small


class MaxPool1d(torch.nn.MaxPool1d):
    """Takes the element of largest modulus in each window, with its phase.

    Args:
        kernel_size, stride, padding, dilation: the window, as for `torch.nn.MaxPool1d`.
        return_indices: also return where each element was found.
        ceil_mode: round the output's size up instead of down.

    Shape:
        ([N,] C, L) to ([N,] C, L'), with the sizes that torch's layer gives.

    Examples:
        >>> ck.nn.MaxPool1d(2)(torch.randn(1, 3, 4, dtype=torch.complex64)).shape
        torch.Size([1, 3, 2])
    """

    def forward(self, input: Tensor) -> Any:
        return pooling.max_pool1d(input, *_max_window(self))


class MaxPool2d(torch.nn.MaxPool2d):
    """Takes the element of largest modulus in each window, with its phase.

    Args:
        kernel_size, stride, padding, dilation: the window, as for `torch.nn.MaxPool2d`.
        return_indices: also return where each element was found.
        ceil_mode: round the output's size up instead of down.

    Shape:
        ([N,] C, H, W) to ([N,] C, H', W'), with the sizes that torch's layer gives.

    Examples:
        >>> ck.nn.MaxPool2d(2)(torch.randn(1, 3, 4, 4, dtype=torch.complex64)).shape
        torch.Size([1, 3, 2, 2])
    """

    def forward(self, input: Tensor) -> Any:
        return pooling.max_pool2d(input, *_max_window(self))


class MaxPool3d(torch.nn.MaxPool3d):
    """Takes the element of largest modulus in each window, with its phase.

    Args:
        kernel_size, stride, padding, dilation: the window, as for `torch.nn.MaxPool3d`.
        return_indices: also return where each element was found.
        ceil_mode: round the output's size up instead of down.

    Shape:
        ([N,] C, D, H, W) to ([N,] C, D', H', W'), with the sizes that torch's layer gives.

    Examples:
        >>> ck.nn.MaxPool3d(2)(torch.randn(1, 3, 4, 4, 4, dtype=torch.complex64)).shape
        torch.Size([1, 3, 2, 2, 2])
    """

    def forward(self, input: Tensor) -> Any:
        return pooling.max_pool3d(input, *_max_window(self))


class AvgPool1d(_OnParts, torch.nn.AvgPool1d):
    """Takes the complex mean of each window.

    Args:
        kernel_size, stride, padding: the window, as for `torch.nn.AvgPool1d`.
        ceil_mode, count_include_pad: as in torch.

    Shape:
        ([N,] C, L) to ([N,] C, L'), with the sizes that torch's layer gives.

    Examples:
        >>> ck.nn.AvgPool1d(2)(torch.randn(1, 3, 4, dtype=torch.complex64)).shape
        torch.Size([1, 3, 2])
    """

    _axes = 1

    def _resample(self, input: Tensor) -> Tensor:
        return pooling.avg_pool1d(input, *_mean_window(self))


class AvgPool2d(_OnParts, torch.nn.AvgPool2d):
    """Takes the complex mean of each window.

    Args:
        kernel_size, stride, padding: the window, as for `torch.nn.AvgPool2d`.
        ceil_mode, count_include_pad, divisor_override: as in torch.

    Shape:
        ([N,] C, H, W) to ([N,] C, H', W'), with the sizes that torch's layer gives.

    Examples:
        >>> ck.nn.AvgPool2d(2)(torch.randn(1, 3, 4, 4, dtype=torch.complex64)).shape
        torch.Size([1, 3, 2, 2])
    """

    _axes = 2

    def _resample(self, input: Tensor) -> Tensor:
        return pooling.avg_pool2d(input, *_mean_window(self), self.divisor_override)


class AvgPool3d(_OnParts, torch.nn.AvgPool3d):
    """Takes the complex mean of each window.

    Args:
        kernel_size, stride, padding: the window, as for `torch.nn.AvgPool3d`.
        ceil_mode, count_include_pad, divisor_override: as in torch.

    Shape:
        ([N,] C, D, H, W) to ([N,] C, D', H', W'), with the sizes that torch's layer gives.

    Examples:
        >>> ck.nn.AvgPool3d(2)(torch.randn(1, 3, 4, 4, 4, dtype=torch.complex64)).shape
        torch.Size([1, 3, 2, 2, 2])
    """

    _axes = 3

    def _resample(self, input: Tensor) -> Tensor:
        return pooling.avg_pool3d(input, *_mean_window(self), self.divisor_override)


class AdaptiveAvgPool1d(torch.nn.AdaptiveAvgPool1d):
    """Takes the complex mean over windows that are chosen to give an output of a fixed size.

    Args:
        output_size: the output's length, L'.

    Shape:
        ([N,] C, L) to ([N,] C, L').

    Examples:
        >>> ck.nn.AdaptiveAvgPool1d(2)(torch.randn(1, 3, 4, dtype=torch.complex64)).shape
        torch.Size([1, 3, 2])
    """

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(torch.nn.AdaptiveAvgPool2d):
    """Takes the complex mean over windows that are chosen to give an output of a fixed size.

    Args:
        output_size: (H', W'), or one size for every axis.

    Shape:
        ([N,] C, H, W) to ([N,] C, H', W').

    Examples:
        >>> ck.nn.AdaptiveAvgPool2d(2)(torch.randn(1, 3, 4, 4, dtype=torch.complex64)).shape
        torch.Size([1, 3, 2, 2])
    """

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(torch.nn.AdaptiveAvgPool3d):
    """Takes the complex mean over windows that are chosen to give an output of a fixed size.

    Args:
        output_size: (D', H', W'), or one size for every axis.

    Shape:
        ([N,] C, D, H, W) to ([N,] C, D', H', W').

    Examples:
        >>> ck.nn.AdaptiveAvgPool3d(2)(torch.randn(1, 3, 4, 4, 4, dtype=torch.complex64)).shape
        torch.Size([1, 3, 2, 2, 2])
    """

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool3d(input, self.output_size)


class Upsample(_OnParts, torch.nn.Upsample):
    """Resamples an image as f(Re x) + i f(Im x), where f is `torch.nn.Upsample`.

    Args:
        size, scale_factor: the output's size, or its ratio to the input's. Give one of them.
        mode, align_corners, recompute_scale_factor: as in torch.

    Shape:
        (N, C, ...) to (N, C, *size), with one to three axes after C.

    Examples:
        >>> ck.nn.Upsample(scale_factor=2)(torch.tensor([[[1j, 2]]]))
        tensor([[[0.+1.j, 0.+1.j, 2.+0.j, 2.+0.j]]])
    """

    def _resample(self, input: Tensor) -> Tensor:
        grid = self.size, self.scale_factor, self.mode, self.align_corners
        return pooling.interpolate(input, *grid, self.recompute_scale_factor)
