"""Linear layers and convolutions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.conv.functions import convolve
from cplx_kernels._ops.product import functions as functional
from cplx_kernels.acceleration.classes import plain_class
from cplx_kernels.acceleration.stage import Adapter, Stage, check_alike, sample
from cplx_kernels.interop.evidence import Unsafe, class_name

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_CONVOLUTIONS += (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)  # type: ignore[assignment]
_GEOMETRY = ("kernel_size", "stride", "padding", "dilation", "groups", "output_padding")

#: Reading a parametrized weight may advance its state, so it is read once, and only by `run`.
Weights = Callable[[], tuple[Tensor, Tensor | None]]


@dataclass
class _Product(Stage):
    #: Has the sizes and the geometry, under the names that torch's layers give them.
    layer: Any
    weights: Weights
    contiguous: bool = False
    fuses = True


class Dense(_Product):
    def probes(self) -> list[tuple[Any, ...]]:
        return [(sample(2, 3, self.layer.in_features),)]

    def features(self, x: Tensor) -> int:
        return -1

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        return functional.linear(x, *self.weights(), activation, precision=precision)


class Convolution(_Product):
    def probes(self) -> list[tuple[Any, ...]]:
        m = self.layer
        padding = [0] * len(m.stride) if isinstance(m.padding, str) else m.padding
        axes = zip(m.kernel_size, m.dilation, m.stride, padding, strict=True)
        sizes = [
            2 + 2 * p // s if m.transposed else max(d * (k - 1), p) + s + 1 for k, d, s, p in axes
        ]
        return [(sample(2, m.in_channels, *sizes),)]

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


def _product(layer: Any, weights: Weights, *, contiguous: bool = False) -> _Product:
    return (Convolution if hasattr(layer, "stride") else Dense)(layer, weights, contiguous)


def _check_torchs(layer: Any) -> None:
    if plain_class(layer) not in (nn.Linear, *_CONVOLUTIONS):
        raise Unsafe(
            f"its part is a {type(layer).__name__}, not a plain linear layer or convolution"
        )


def _torch_layer(layer: Any) -> _Product:
    return _product(layer, lambda: (layer.weight, layer.bias))


def _wrapping(name: str) -> Adapter:
    def adapter(module: Any) -> Stage:
        _check_torchs(getattr(module, name))
        return _torch_layer(getattr(module, name))

    return adapter


def mixed(real: Tensor | None, imag: Tensor | None) -> Tensor | None:
    """The bias of a layer that adds its two real ones in each of four real products."""
    return None if real is None or imag is None else torch.complex(real - imag, real + imag)


def _check_pair(real: Any, imag: Any) -> None:
    _check_torchs(real)
    check_alike(real, imag, *(*_GEOMETRY, "padding_mode") * hasattr(real, "stride"))
    if (real.bias is None) != (imag.bias is None):
        raise Unsafe("only one of its two parts has a bias")


def pair(real: Any, imag: Any, *, contiguous: bool = False) -> _Product:
    """real(Re x) - imag(Im x) + i (real(Im x) + imag(Re x)), for two real layers of torch's."""
    _check_pair(real, imag)
    return _product(
        real,
        lambda: (torch.complex(real.weight, imag.weight), mixed(real.bias, imag.bias)),
        contiguous=contiguous,
    )


def _gauss(prefix: str) -> Adapter:
    def adapter(m: Any) -> Stage:
        real, imag = getattr(m, f"{prefix}_r"), getattr(m, f"{prefix}_i")
        _check_pair(real, imag)
        return _product(real, lambda: (m.weight, m.bias))

    return adapter


def parts(value: Any) -> tuple[Any, Any]:
    """Of a parameter of torchcomplex, which is a complex tensor, a list of two parts, or None."""
    if isinstance(value, Tensor):
        return value.real, value.imag
    return (None, None) if value is None else (value[0], value[1])


def _torchcomplex(m: Any) -> Stage:
    def weights() -> tuple[Tensor, Tensor | None]:
        weight = m.weight
        whole = weight if isinstance(weight, Tensor) else torch.complex(*parts(weight))
        return whole, mixed(*parts(m.bias))

    return _product(m, weights, contiguous=True)


@dataclass
class _GaborLayer(Stage):
    """WIRE's layer. The first of a network has a real weight and a real input."""

    module: Any

    def probes(self) -> list[tuple[Any, ...]]:
        linear = self.module.linear
        return [(torch.randn(2, 3, linear.in_features, dtype=linear.weight.dtype),)]

    def takes(self, x: Tensor) -> bool:
        single = x.dtype in (torch.complex64, torch.float32)
        autocast = torch.is_autocast_enabled(x.device.type)
        return single and x.dtype == self.module.linear.weight.dtype and not autocast

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        linear, omega, scale = self.module.linear, self.module.omega_0, self.module.scale_0
        if isinstance(omega, Tensor):
            gabor = Formula("gabor", (), torch.complex(omega, scale).reshape(-1))
        else:
            gabor = Formula("gabor", (float(omega), float(scale)), None)
        weight = linear.weight.to(torch.complex64)
        bias = None if linear.bias is None else linear.bias.to(torch.complex64)
        return functional.linear(x, weight, bias, gabor, precision=precision)


def _gabor_layer(m: Any) -> Stage:
    _check_torchs(m.linear)
    return _GaborLayer(m)


_CPT = "complexPyTorch.complexLayers."
_COMPLEXTORCH = "complextorch.nn.modules."
_TORCHCOMPLEX = "torchcomplex.nn.modules."

ADAPTERS: dict[str, Adapter] = {
    **{class_name(cls): _torch_layer for cls in (nn.Linear, *_CONVOLUTIONS)},
    _CPT + "ComplexLinear": lambda m: pair(m.fc_r, m.fc_i),
    _CPT + "ComplexConv2d": lambda m: pair(m.conv_r, m.conv_i),
    _CPT + "ComplexConvTranspose2d": lambda m: pair(m.conv_tran_r, m.conv_tran_i),
    _COMPLEXTORCH + "linear.Linear": _wrapping("linear"),
    **{f"{_COMPLEXTORCH}conv.Conv{n}d": _wrapping("conv") for n in "123"},
    **{f"{_COMPLEXTORCH}conv.ConvTranspose{n}d": _wrapping("conv_transposed") for n in "123"},
    "complextorch.nn.gauss.linear.Linear": _gauss("linear"),
    "complextorch.nn.gauss.conv._Conv": _gauss("conv"),
    "complextorch.nn.gauss.conv._ConvTranspose": _gauss("convt"),
    _TORCHCOMPLEX + "linear.Linear": _torchcomplex,
    **{f"{_TORCHCOMPLEX}conv.{cls.__name__}": _torchcomplex for cls in _CONVOLUTIONS},
    "torchcvnn.nn.modules.conv.ConvTranspose2d": lambda m: pair(
        m.m_real, m.m_imag, contiguous=True
    ),
    "*.ComplexGaborLayer": _gabor_layer,
}
