"""The spectral convolutions of Fourier neural operators."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cplx_kernels._ops.conv.checks import PerAxis, per_axis
from cplx_kernels._ops.spectral.functions import spectral_convolution
from cplx_kernels._runtime.checks import check_precision, layer_dtype


class _SpectralConv(torch.nn.Module):
    axes: int
    bias: torch.nn.Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        modes: PerAxis,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        complex_data: bool = False,
        precision: str | None = None,
    ) -> None:
        super().__init__()
        dtype = layer_dtype(dtype)
        check_precision(precision)
        (self.in_channels,) = per_axis("in_channels", in_channels, 1, 1)
        (self.out_channels,) = per_axis("out_channels", out_channels, 1, 1)
        self.modes = per_axis("modes", modes, self.axes, 1)
        self.complex_data, self.precision = complex_data, precision
        held = [2 * count for count in self.modes]
        held[-1] //= 1 if complex_data else 2
        shape = in_channels, out_channels, *held
        self.weight = torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        offsets = self.weight.new_empty(
            out_channels, dtype=dtype if complex_data else dtype.to_real()
        )
        self.register_parameter("bias", torch.nn.Parameter(offsets) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw a weight that keeps the variance of each mode, and zero the bias."""
        torch.nn.init.normal_(self.weight, std=1 / math.sqrt(self.in_channels))
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        options = not self.complex_data, output_size, self.precision
        return spectral_convolution(input, self.weight, self.bias, *options)

    def extra_repr(self) -> str:
        text = f"{self.in_channels}, {self.out_channels}, modes={self.modes}"
        text += ", bias=False" * (self.bias is None) + ", complex_data=True" * self.complex_data
        return text if self.precision is None else f"{text}, precision={self.precision!r}"


class SpectralConv2d(_SpectralConv):
    """Mixes the channels of each low Fourier mode with a matrix of its own, and drops the others.

    It is the layer of a Fourier neural operator (Li et al., 2021), but never transforms the modes
    that it drops. It takes ([batch,] in, H, W) on any grid, and gives ([batch,] out, H, W). Call it
    with `output_size=(H2, W2)` to sample the result on another grid. A frequency that either grid
    lacks is dropped.

    Args:
        in_channels, out_channels: as for a convolution.
        modes: for each axis, or one for all. With m modes, an axis keeps the frequencies 0 to m - 1
            and -m to -1, in that order. The last axis of real data keeps only the first m, so the
            weight is (in, out, 2 m1, m2). The usual code's two weights fit it, joined on axis 2.
        bias: whether to add a value to each channel. It is real for real data.
        device, dtype: of the weight, which is complex64 by default.
        complex_data: whether the input and the output are complex, rather than real.
        precision: of the mixing; see `ck.linear`. The transforms are as exact as float32 allows.

    Examples:
        >>> layer = ck.nn.SpectralConv2d(3, 8, modes=(4, 5))
        >>> layer.weight.shape, layer(torch.randn(2, 3, 32, 32)).shape
        (torch.Size([3, 8, 8, 5]), torch.Size([2, 8, 32, 32]))
    """

    axes = 2


class SpectralConv1d(_SpectralConv):
    """As `SpectralConv2d`, for ([batch,] in, L).

    Args:
        in_channels, out_channels, modes, bias, device, dtype, complex_data, precision: as there.

    Examples:
        >>> layer = ck.nn.SpectralConv1d(3, 8, modes=4, complex_data=True)
        >>> x = torch.randn(3, 32, dtype=torch.cfloat)
        >>> layer.weight.shape, layer(x, output_size=[64]).shape
        (torch.Size([3, 8, 8]), torch.Size([8, 64]))
    """

    axes = 1


class SpectralConv3d(_SpectralConv):
    """As `SpectralConv2d`, for ([batch,] in, D, H, W).

    Args:
        in_channels, out_channels, modes, bias, device, dtype, complex_data, precision: as there.

    Examples:
        >>> ck.nn.SpectralConv3d(3, 8, modes=2).weight.shape
        torch.Size([3, 8, 4, 4, 2])
    """

    axes = 3
