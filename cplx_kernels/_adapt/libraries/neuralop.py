"""neuraloperator's `ComplexValued` wrapper, its pointwise networks, and its complex GELU."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.libraries.library import Library
from cplx_kernels._adapt.libraries.neuralop_spectral import Spectral
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.products import mixed, pair
from cplx_kernels._adapt.stages.stage import NotComplex, Stage, check_alike, sample
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._runtime.routing import run


@dataclass
class _OverPixels(Stage):
    """The two copies of a module that treats each pixel alone."""

    real: Any
    imag: Any
    channels: int

    def probes(self) -> Probes:
        return [(sample(2, self.channels, 3, 2),)]

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and x.dim() > 2


class _Skip(_OverPixels):
    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        y = pair(self.real, self.imag).run(x.flatten(2), None, precision)
        return y.unflatten(2, x.shape[2:])


class _Gate(_OverPixels):
    def probes(self) -> Probes:
        return [(sample(2, self.channels, *[3] * (self.real.weight.dim() - 2)),)]

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        y = x * torch.complex(self.real.weight, self.imag.weight)
        bias = mixed(self.real.bias, self.imag.bias)
        return y if bias is None else y + bias


def _layers(network: Any) -> list[Any]:
    """Of a real `ChannelMLP` or `Flattened1dConv`, if it treats each pixel alone."""
    layers = list(network.fcs) if hasattr(network, "fcs") else [network.conv]
    for conv in layers:
        if type(conv) is not torch.nn.Conv1d:
            raise Unsafe(f"its part is a {type(conv).__name__}, not a plain convolution")
        if (conv.kernel_size, conv.stride, conv.padding, conv.groups) != ((1,), (1,), (0,), 1):
            raise Unsafe("its convolutions are not pointwise")
    if getattr(network, "dropout", None) is not None:
        raise Unsafe("its dropout would draw other random numbers")
    if len(layers) > 1 and network.non_linearity not in (F.gelu, F.relu, F.silu, torch.tanh):
        raise Unsafe("its activation is not known to treat each element alone")
    return layers


def _on_pixels(network: Any, x: Tensor) -> Tensor:
    """The real network as matrix products, which spare torch's convolutions their reordering."""
    h = x.flatten(2)
    for index, conv in enumerate(_layers(network)):
        h = network.non_linearity(h) if index else h
        weight = conv.weight.squeeze(2).expand(len(h), -1, -1)
        h = (
            torch.bmm(weight, h)
            if conv.bias is None
            else torch.baddbmm(conv.bias[:, None], weight, h)
        )
    return h.unflatten(2, x.shape[2:])


class _ChannelMLP(_OverPixels):
    """Each real network is applied to both parts, which lie in memory as twice as many pixels."""

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        parts = torch.view_as_real(x.resolve_conj())
        real, imag = (torch.view_as_complex(_on_pixels(m, parts)) for m in (self.real, self.imag))
        return torch.add(real, imag, alpha=1j)


@dataclass
class _RealNetwork(Stage):
    """It is not complex, but with `SpectralConv` taken it is the larger part of an FNO's step."""

    module: Any
    channels: int

    def probes(self) -> Probes:
        return [(torch.randn(2, self.channels, 3, 2),)]

    def takes(self, x: Tensor) -> bool:
        # On a GPU the original runs in TF32 by default, and a product would not.
        plain = x.is_cpu and not torch.is_autocast_enabled("cpu")
        return plain and x.dtype == torch.float32 and x.dim() > 2

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        return _on_pixels(self.module, x)


def _real_network(m: Any) -> Stage:
    return _RealNetwork(m, _layers(m)[0].in_channels)


def _complex_valued(m: Any) -> Stage:
    real, imag = m.fr, m.fi
    check_alike(real, imag)
    kind = type(real).__name__ if type(real).__module__.startswith("neuralop.") else None
    if kind == "Flattened1dConv":
        pair(real.conv, imag.conv)
        return _Skip(real.conv, imag.conv, real.conv.in_channels)
    if kind == "SoftGating":
        return _Gate(real, imag, real.in_features)
    if kind == "ChannelMLP":
        for mlp in (real, imag):
            _layers(mlp)
        return _ChannelMLP(real, imag, real.in_channels)
    return pair(real, imag)


class _WithOurGelu:
    """Reads as the blocks do, but for `non_linearity`. That is a function, and no submodule."""

    def __init__(self, blocks: Any) -> None:
        self.blocks = blocks

    def __getattr__(self, name: str) -> Any:
        return getattr(self.blocks, name)

    def non_linearity(self, x: Tensor) -> Tensor:
        if x.dtype != torch.complex64:
            return self.blocks.non_linearity(x)
        return run("activate", x, None, *Formula("gelu"), 1)


@dataclass
class _Blocks(Stage):
    module: Any
    calls_children = True

    def probes(self) -> Probes:
        return [(sample(2, self.module.in_channels, *[4] * self.module.n_dim),)]

    def run(
        self,
        x: Tensor,
        activation: Formula | None,
        precision: str | None,
        index: int = 0,
        output_shape: Any = None,
    ) -> Tensor:
        m, cls = self.module, type(self.module)
        method = (
            cls.forward_with_preactivation if m.preactivation else cls.forward_with_postactivation
        )
        return method(_WithOurGelu(m), x, index, output_shape)


def _blocks(m: Any) -> Stage:
    if getattr(m.non_linearity, "__name__", None) != "CGELU":
        raise NotComplex
    return _Blocks(m)


LIBRARY = Library(
    "neuraloperator",
    "neuralop.layers.",
    {
        "channel_mlp.ChannelMLP": _real_network,
        "skip_connections.Flattened1dConv": _real_network,
        "complex.ComplexValued": _complex_valued,
        "fno_block.FNOBlocks": _blocks,
        "spectral_convolution.SpectralConv": Spectral,
    },
    complex_under="complex.",
)
