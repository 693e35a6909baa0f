"""Linear layers and convolutions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cplx_kernels._adapt.classes import original
from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.stage import Stage, check_alike, sample
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.conv.augmented import _INTENSE
from cplx_kernels._ops.conv.functions import convolve
from cplx_kernels._ops.product.functions import linear

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
CONVOLUTIONS += (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)  # type: ignore[assignment]
_LAYERS = (nn.Linear, *CONVOLUTIONS)
_GEOMETRY = (
    "kernel_size",
    "stride",
    "padding",
    "dilation",
    "groups",
    "output_padding",
    "padding_mode",
)

#: Reading a parametrized weight may advance its state, so it is read once, and only by `run`.
Weights = Callable[[], tuple[Tensor, Tensor | None]]


@dataclass
class _Product(Stage):
    #: Has the sizes and the geometry, under the names that torch's layers give them.
    layer: Any
    weights: Weights
    contiguous: bool = False
    #: Whether the original takes Gauss's three real products, and not four.
    gauss: bool = False
    fuses = True


class Dense(_Product):
    def probes(self) -> Probes:
        return [(sample(2, 3, self.layer.in_features),)]

    def features(self, x: Tensor) -> int:
        return -1

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        return linear(x, *self.weights(), activation, precision=precision)


class Convolution(_Product):
    def probes(self) -> Probes:
        m = self.layer
        padding = [0] * len(m.stride) if isinstance(m.padding, str) else m.padding
        axes = zip(m.kernel_size, m.dilation, m.stride, padding, strict=True)
        sizes = [
            2 + 2 * p // s if m.transposed else max(d * (k - 1), p) + s + 1 for k, d, s, p in axes
        ]
        return [(sample(2, m.in_channels, *sizes),)]

    def gains_on(self, device: torch.device) -> bool:
        """Where CUDA's route takes three products too, it saves nothing on such an original."""
        m = self.layer
        inputs, outputs = m.in_channels // m.groups, m.out_channels // m.groups
        wide, narrow = (outputs, inputs) if m.transposed else (inputs, outputs)
        moved = wide * math.prod(m.stride) + narrow
        three = wide * narrow * math.prod(m.kernel_size) >= _INTENSE * moved or wide == 1 < m.groups
        return not (device.type == "cuda" and self.gauss and three) and super().gains_on(device)

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and x.dim() == len(self.layer.stride) + 2

    def run(
        self,
        x: Tensor,
        activation: Formula | None,
        precision: str | None,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        m, axes = self.layer, x.dim() - 2
        padding, extra = m.padding, None
        if m.transposed:
            window = m.stride, padding, m.kernel_size, axes, m.dilation
            extra = nn.ConvTranspose1d._output_padding(m, x, output_size, *window)  # type: ignore[arg-type]
        elif m.padding_mode != "zeros":
            x, padding = F.pad(x, m._reversed_padding_repeated_twice, m.padding_mode), 0
        geometry = m.stride, padding, m.dilation, m.groups, extra
        return convolve(axes, (x, *self.weights()), *geometry, activation, precision)


def product(
    layer: Any, weights: Weights, *, contiguous: bool = False, gauss: bool = False
) -> _Product:
    return (Convolution if "stride" in layer.__dict__ else Dense)(layer, weights, contiguous, gauss)


def check_torchs(layer: Any) -> None:
    if original(type(layer)) not in _LAYERS:
        raise Unsafe(
            f"its part is a {type(layer).__name__}, not a plain linear layer or convolution"
        )


def torch_layer(layer: Any) -> _Product:
    return product(layer, lambda: (layer.weight, layer.bias), gauss=True)


def mixed(real: Tensor | None, imag: Tensor | None) -> Tensor | None:
    """The bias of a layer that adds its two real ones in each of four real products."""
    return None if real is None or imag is None else torch.complex(real - imag, real + imag)


def check_pair(real: Any, imag: Any) -> None:
    check_torchs(real)
    check_alike(real, imag, *_GEOMETRY * ("stride" in real.__dict__))
    if (real.bias is None) != (imag.bias is None):
        raise Unsafe("only one of its two parts has a bias")


def pair(real: Any, imag: Any, *, contiguous: bool = False) -> _Product:
    """real(Re x) - imag(Im x) + i (real(Im x) + imag(Re x)), for two real layers of torch's."""
    check_pair(real, imag)
    return product(
        real,
        lambda: (torch.complex(real.weight, imag.weight), mixed(real.bias, imag.bias)),
        contiguous=contiguous,
    )
