"""Complex convolutional layers, with the activation fused in."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules.conv import _ConvNd, _ConvTransposeNd

from cplx_kernels._ops.activation.fusion import ActivationLike
from cplx_kernels._ops.conv.checks import PerAxis, per_axis
from cplx_kernels._ops.conv.functions import convolve
from cplx_kernels._runtime.checks import check_precision, layer_dtype
from cplx_kernels.nn._base import HoldsActivation
from cplx_kernels.nn.activations import as_module


class _Convolution(HoldsActivation, _ConvNd):
    """Torch's base class holds the arguments, and draws the initial values."""

    _axes: int

    def __init__(self, activation: ActivationLike, precision: str | None, **options: Any) -> None:
        check_precision(precision)
        least = {"kernel_size": 1, "stride": 1, "dilation": 1, "padding": 0, "output_padding": 0}
        for name in least:
            if not isinstance(options[name], str):
                options[name] = per_axis(name, options[name], self._axes, least[name])
        options["dtype"] = layer_dtype(options["dtype"])
        super().__init__(**options)
        self.precision = precision
        self.activation = as_module(activation, options["device"], options["dtype"])

    def _convolve(self, x: Tensor, padding: PerAxis | str, extra: PerAxis | None) -> Tensor:
        operands = x, self.weight, self.bias
        window = self.stride, padding, self.dilation, self.groups, extra
        return convolve(self._axes, operands, *window, self.activation, self.precision)

    def extra_repr(self) -> str:
        text = super().extra_repr()
        return text if self.precision is None else f"{text}, precision={self.precision!r}"


class _Forward(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        activation: ActivationLike = None,
        precision: str | None = None,
    ) -> None:
        super().__init__(
            activation,
            precision,
            in_channels=in_channels,
            out_channels=out_channels,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            dilation=dilation,
            transposed=False,
            output_padding=0,
            groups=groups,
            bias=bias,
            padding_mode=padding_mode,
            device=device,
            dtype=dtype,
        )

    def forward(self, input: Tensor) -> Tensor:
        if self.padding_mode == "zeros":
            return self._convolve(input, self.padding, None)
        padded = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        return self._convolve(padded, 0, None)


class _Transposed(_Convolution, _ConvTransposeNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: PerAxis = 1,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        activation: ActivationLike = None,
        precision: str | None = None,
    ) -> None:
        super().__init__(
            activation,
            precision,
            in_channels=in_channels,
            out_channels=out_channels,
            kernel_size=kernel_size,
            stride=stride,
            padding=per_axis("padding", padding, self._axes, 0),
            dilation=dilation,
            transposed=True,
            output_padding=output_padding,
            groups=groups,
            bias=bias,
            padding_mode=padding_mode,
            device=device,
            dtype=dtype,
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        window: Any = self.stride, self.padding, self.kernel_size, self._axes, self.dilation
        extra = self._output_padding(input, output_size, *window)  # type: ignore[arg-type]
        return self._convolve(input, self.padding, extra)


class Conv2d(_Forward):
    """`ck.conv2d` as a layer: activation(x * weight + bias).

    It has the `state_dict` and the seeded initial values of a complex `torch.nn.Conv2d`. It is not
    a subclass of that, so a tool that rewrites torch's layers cannot drop the activation.

    Args:
        in_channels, out_channels, kernel_size: as in torch.
        stride, padding, dilation, groups, bias, padding_mode: as in torch.
        device, dtype: of the parameters. `dtype=None` means complex64.
        activation, precision: as for `ck.conv2d`. A name makes a new module.

    Shape:
        ([batch,] in_channels, H, W), complex or real, to ([batch,] out_channels, H', W'), where
        H' = (H + 2 padding - dilation (kH - 1) - 1) // stride + 1,
        and likewise for the other axis.

    Examples:
        >>> layer = ck.nn.Conv2d(4, 6, 3, stride=2, activation="relu")
        >>> layer(torch.randn(2, 4, 9, 9, dtype=torch.complex64)).shape
        torch.Size([2, 6, 4, 4])
    """

    _axes = 2


class Conv1d(_Forward):
    """`ck.conv1d` as a layer: activation(x * weight + bias).

    It has the `state_dict` and the seeded initial values of a complex `torch.nn.Conv1d`. It is not
    a subclass of that, so a tool that rewrites torch's layers cannot drop the activation.

    Args:
        in_channels, out_channels, kernel_size: as in torch.
        stride, padding, dilation, groups, bias, padding_mode: as in torch.
        device, dtype: of the parameters. `dtype=None` means complex64.
        activation, precision: as for `ck.conv1d`. A name makes a new module.

    Shape:
        ([batch,] in_channels, L), complex or real, to ([batch,] out_channels, L'), where
        L' = (L + 2 padding - dilation (kL - 1) - 1) // stride + 1.

    Examples:
        >>> layer = ck.nn.Conv1d(4, 6, 3, stride=2, activation="relu")
        >>> layer(torch.randn(2, 4, 9, dtype=torch.complex64)).shape
        torch.Size([2, 6, 4])
    """

    _axes = 1


class Conv3d(_Forward):
    """`ck.conv3d` as a layer: activation(x * weight + bias).

    It has the `state_dict` and the seeded initial values of a complex `torch.nn.Conv3d`. It is not
    a subclass of that, so a tool that rewrites torch's layers cannot drop the activation.

    Args:
        in_channels, out_channels, kernel_size: as in torch.
        stride, padding, dilation, groups, bias, padding_mode: as in torch.
        device, dtype: of the parameters. `dtype=None` means complex64.
        activation, precision: as for `ck.conv3d`. A name makes a new module.

    Shape:
        ([batch,] in_channels, D, H, W), complex or real, to ([batch,] out_channels, D', H', W'),
        where D' = (D + 2 padding - dilation (kD - 1) - 1) // stride + 1,
        and likewise for the other axes.

    Examples:
        >>> layer = ck.nn.Conv3d(4, 6, 3, stride=2, activation="relu")
        >>> layer(torch.randn(2, 4, 9, 9, 9, dtype=torch.complex64)).shape
        torch.Size([2, 6, 4, 4, 4])
    """

    _axes = 3


class ConvTranspose2d(_Transposed):
    """`ck.conv_transpose2d` as a layer: activation(T x + bias), for a transposed convolution T.

    It has the `state_dict` and the seeded initial values of a complex `torch.nn.ConvTranspose2d`.
    It is not a subclass of that, so a tool that rewrites torch's layers cannot drop the activation.

    Args:
        in_channels, out_channels, kernel_size: as in torch.
        stride, padding, output_padding, groups, bias, dilation, padding_mode: as in torch.
        device, dtype: of the parameters. `dtype=None` means complex64.
        activation, precision: as for `ck.conv_transpose2d`. A name makes a new module.

    Shape:
        ([batch,] in_channels, H, W), complex or real, to ([batch,] out_channels, H', W'), where
        H' = (H - 1) stride - 2 padding + dilation (kH - 1) + output_padding + 1,
        and likewise for the other axis.

    Examples:
        >>> layer = ck.nn.ConvTranspose2d(4, 6, 3, stride=2, activation="relu")
        >>> layer(torch.randn(2, 4, 9, 9, dtype=torch.complex64)).shape
        torch.Size([2, 6, 19, 19])
    """

    _axes = 2


class ConvTranspose1d(_Transposed):
    """`ck.conv_transpose1d` as a layer: activation(T x + bias), for a transposed convolution T.

    It has the `state_dict` and the seeded initial values of a complex `torch.nn.ConvTranspose1d`.
    It is not a subclass of that, so a tool that rewrites torch's layers cannot drop the activation.

    Args:
        in_channels, out_channels, kernel_size: as in torch.
        stride, padding, output_padding, groups, bias, dilation, padding_mode: as in torch.
        device, dtype: of the parameters. `dtype=None` means complex64.
        activation, precision: as for `ck.conv_transpose1d`. A name makes a new module.

    Shape:
        ([batch,] in_channels, L), complex or real, to ([batch,] out_channels, L'), where
        L' = (L - 1) stride - 2 padding + dilation (kL - 1) + output_padding + 1.

    Examples:
        >>> layer = ck.nn.ConvTranspose1d(4, 6, 3, stride=2, activation="relu")
        >>> layer(torch.randn(2, 4, 9, dtype=torch.complex64)).shape
        torch.Size([2, 6, 19])
    """

    _axes = 1


class ConvTranspose3d(_Transposed):
    """`ck.conv_transpose3d` as a layer: activation(T x + bias), for a transposed convolution T.

    It has the `state_dict` and the seeded initial values of a complex `torch.nn.ConvTranspose3d`.
    It is not a subclass of that, so a tool that rewrites torch's layers cannot drop the activation.

    Args:
        in_channels, out_channels, kernel_size: as in torch.
        stride, padding, output_padding, groups, bias, dilation, padding_mode: as in torch.
        device, dtype: of the parameters. `dtype=None` means complex64.
        activation, precision: as for `ck.conv_transpose3d`. A name makes a new module.

    Shape:
        ([batch,] in_channels, D, H, W), complex or real, to ([batch,] out_channels, D', H', W'),
        where D' = (D - 1) stride - 2 padding + dilation (kD - 1) + output_padding + 1,
        and likewise for the other axes.

    Examples:
        >>> layer = ck.nn.ConvTranspose3d(4, 6, 3, stride=2, activation="relu")
        >>> layer(torch.randn(2, 4, 9, 9, 9, dtype=torch.complex64)).shape
        torch.Size([2, 6, 19, 19, 19])
    """

    _axes = 3
