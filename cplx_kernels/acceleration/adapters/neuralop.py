"""neuraloperator's `ComplexValued` wrapper, and the complex GELU between its blocks."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels.acceleration.adapters.products import mixed, pair
from cplx_kernels.acceleration.adapters.spectral import Spectral
from cplx_kernels.acceleration.stage import (
    Adapter,
    NotComplex,
    Stage,
    activate_alone,
    check_alike,
    sample,
)
from cplx_kernels.activations import Formula
from cplx_kernels.interop.evidence import Unsafe


@dataclass
class _OverPixels(Stage):
    """The two copies of a module that treats each pixel alone."""

    real: Any
    imag: Any
    channels: int

    def probes(self) -> list[tuple[Any, ...]]:
        return [(sample(2, self.channels, 3, 2),)]

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and x.dim() > 2


class _Skip(_OverPixels):
    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        y = pair(self.real, self.imag).run(x.flatten(2), None, precision)
        return y.unflatten(2, x.shape[2:])


class _Gate(_OverPixels):
    def probes(self) -> list[tuple[Any, ...]]:
        return [(sample(2, self.channels, *[3] * (self.real.weight.dim() - 2)),)]

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        y = x * torch.complex(self.real.weight, self.imag.weight)
        bias = mixed(self.real.bias, self.imag.bias)
        return y if bias is None else y + bias


class _ChannelMLP(_OverPixels):
    """Each real network is applied to both parts, which lie in memory as twice as many pixels."""

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        pixels = torch.view_as_real(x.resolve_conj()).flatten(2)
        results = []
        for mlp in (self.real, self.imag):
            h = pixels
            for index, fc in enumerate(mlp.fcs):
                h = mlp.non_linearity(h) if index else h
                h = torch.baddbmm(fc.bias[:, None], fc.weight[..., 0].expand(len(h), -1, -1), h)
            results.append(torch.view_as_complex(h.unflatten(2, (*x.shape[2:], 2))))
        return torch.add(*results, alpha=1j)


def _is_pointwise(conv: Any) -> bool:
    if type(conv) is not torch.nn.Conv1d or conv.bias is None:
        return False
    return (conv.kernel_size, conv.stride, conv.padding, conv.groups) == ((1,), (1,), (0,), 1)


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
            if mlp.dropout is not None:
                raise Unsafe("its dropout would draw other random numbers")
            if mlp.non_linearity not in (F.gelu, F.relu, F.silu, F.tanh, torch.tanh):
                raise Unsafe("its activation is not known to treat each element alone")
            if not all(map(_is_pointwise, mlp.fcs)):
                raise Unsafe("its layers are not plain pointwise convolutions")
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
        return activate_alone(x, Formula("gelu"), 1)


@dataclass
class _Blocks(Stage):
    module: Any
    calls_children = True

    def probes(self) -> list[tuple[Any, ...]]:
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


ADAPTERS: dict[str, Adapter] = {
    "neuralop.layers.complex.ComplexValued": _complex_valued,
    "neuralop.layers.fno_block.FNOBlocks": _blocks,
    "neuralop.layers.spectral_convolution.SpectralConv": Spectral,
}
