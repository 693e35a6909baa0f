"""Pooling and upsampling layers. Each is torch's, with its arguments, and a complex `forward`."""

from typing import Any

import torch
from torch import Tensor

from cplx_kernels import pooling


def _max_window(layer: Any) -> tuple[Any, ...]:
    window = layer.kernel_size, layer.stride, layer.padding, layer.dilation
    return *window, layer.ceil_mode, layer.return_indices


def _mean_window(layer: Any) -> tuple[Any, ...]:
    return layer.kernel_size, layer.stride, layer.padding, layer.ceil_mode, layer.count_include_pad


class MaxPool1d(torch.nn.MaxPool1d):
    """The element of largest modulus in each window of (N, C, L); see `ck.max_pool1d`.

    >>> ck.nn.MaxPool1d(2)(torch.randn(1, 3, 4, dtype=torch.complex64)).shape
    torch.Size([1, 3, 2])
    """

    def forward(self, input: Tensor) -> Any:
        return pooling.max_pool1d(input, *_max_window(self))


class MaxPool2d(torch.nn.MaxPool2d):
    """The element of largest modulus in each window of (N, C, H, W); see `ck.max_pool2d`.

    >>> ck.nn.MaxPool2d(2)(torch.randn(1, 3, 4, 4, dtype=torch.complex64)).shape
    torch.Size([1, 3, 2, 2])
    """

    def forward(self, input: Tensor) -> Any:
        return pooling.max_pool2d(input, *_max_window(self))


class MaxPool3d(torch.nn.MaxPool3d):
    """The element of largest modulus in each window of (N, C, D, H, W); see `ck.max_pool3d`.

    >>> ck.nn.MaxPool3d(2)(torch.randn(1, 3, 4, 4, 4, dtype=torch.complex64)).shape
    torch.Size([1, 3, 2, 2, 2])
    """

    def forward(self, input: Tensor) -> Any:
        return pooling.max_pool3d(input, *_max_window(self))


class AvgPool1d(torch.nn.AvgPool1d):
    """The mean of each window of (N, C, L); see `ck.avg_pool1d`.

    >>> ck.nn.AvgPool1d(2)(torch.randn(1, 3, 4, dtype=torch.complex64)).shape
    torch.Size([1, 3, 2])
    """

    def forward(self, input: Tensor) -> Tensor:
        return pooling.avg_pool1d(input, *_mean_window(self))


class AvgPool2d(torch.nn.AvgPool2d):
    """The mean of each window of (N, C, H, W); see `ck.avg_pool2d`.

    >>> ck.nn.AvgPool2d(2)(torch.randn(1, 3, 4, 4, dtype=torch.complex64)).shape
    torch.Size([1, 3, 2, 2])
    """

    def forward(self, input: Tensor) -> Tensor:
        return pooling.avg_pool2d(input, *_mean_window(self), self.divisor_override)


class AvgPool3d(torch.nn.AvgPool3d):
    """The mean of each window of (N, C, D, H, W); see `ck.avg_pool3d`.

    >>> ck.nn.AvgPool3d(2)(torch.randn(1, 3, 4, 4, 4, dtype=torch.complex64)).shape
    torch.Size([1, 3, 2, 2, 2])
    """

    def forward(self, input: Tensor) -> Tensor:
        return pooling.avg_pool3d(input, *_mean_window(self), self.divisor_override)


class AdaptiveAvgPool1d(torch.nn.AdaptiveAvgPool1d):
    """The means of (N, C, L) over windows that give `output_size`.

    >>> ck.nn.AdaptiveAvgPool1d(2)(torch.randn(1, 3, 4, dtype=torch.complex64)).shape
    torch.Size([1, 3, 2])
    """

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(torch.nn.AdaptiveAvgPool2d):
    """The means of (N, C, H, W) over windows that give `output_size`.

    >>> ck.nn.AdaptiveAvgPool2d(2)(torch.randn(1, 3, 4, 4, dtype=torch.complex64)).shape
    torch.Size([1, 3, 2, 2])
    """

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(torch.nn.AdaptiveAvgPool3d):
    """The means of (N, C, D, H, W) over windows that give `output_size`.

    >>> ck.nn.AdaptiveAvgPool3d(2)(torch.randn(1, 3, 4, 4, 4, dtype=torch.complex64)).shape
    torch.Size([1, 3, 2, 2, 2])
    """

    def forward(self, input: Tensor) -> Tensor:
        return pooling.adaptive_avg_pool3d(input, self.output_size)


class Upsample(torch.nn.Upsample):
    """Resamples both parts of (N, C, ...) alike; see `ck.interpolate`.

    >>> ck.nn.Upsample(scale_factor=2)(torch.tensor([[[1j, 2]]]))
    tensor([[[0.+1.j, 0.+1.j, 2.+0.j, 2.+0.j]]])
    """

    def forward(self, input: Tensor) -> Tensor:
        grid = self.size, self.scale_factor, self.mode, self.align_corners
        return pooling.interpolate(input, *grid, self.recompute_scale_factor)
