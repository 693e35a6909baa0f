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
from cplx_kernels._adapt.stages.products import check_pair, mixed, pair
from cplx_kernels._adapt.stages.stage import (
    Computed,
    NotComplex,
    OnCuda,
    Stage,
    check_alike,
    sample,
)
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._runtime.routing import run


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


def _as_product(h: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    weight = weight.squeeze(2).expand(h.shape[0], -1, -1)
    return torch.bmm(weight, h) if bias is None else torch.baddbmm(bias[:, None], weight, h)


def _on_pixels(network: Any, x: Tensor) -> Tensor:
    """A CPU's convolutions reorder their operands, and products need not. CUDA's can use TF32."""
    h, apply = x.flatten(2), _as_product if x.is_cpu else torch.conv1d
    for index, conv in enumerate(_layers(network)):
        h = apply(network.non_linearity(h) if index else h, conv.weight, conv.bias)
    return h.unflatten(2, x.shape[2:])


def _real_network(m: Any) -> Stage:
    """It is not complex, but with `SpectralConv` taken it is the larger part of an FNO's step."""
    channels = _layers(m)[0].in_channels
    return Computed(
        lambda x, _: _on_pixels(m, x),
        lambda: torch.randn(2, channels, 3, 2),
        lambda x: x.dim() > 2 and not torch.is_autocast_enabled("cpu"),
        torch.float32,
        on_cuda="never",
    )


def _skip(real: Any, imag: Any, x: Tensor, precision: str | None) -> Tensor:
    return pair(real, imag).run(x.flatten(2), None, precision).unflatten(2, x.shape[2:])


def _gate(real: Any, imag: Any, x: Tensor, precision: str | None) -> Tensor:
    y, bias = x * torch.complex(real.weight, imag.weight), mixed(real.bias, imag.bias)
    return y if bias is None else y + bias


def _channel_mlp(real: Any, imag: Any, x: Tensor, precision: str | None) -> Tensor:
    """Each real network is applied to both parts, which lie in memory as twice as many pixels."""
    parts = torch.view_as_real(x.resolve_conj())
    real, imag = (torch.view_as_complex(_on_pixels(m, parts)) for m in (real, imag))
    return torch.add(real, imag, alpha=1j)


def _complex_valued(m: Any) -> Stage:
    real, imag = m.fr, m.fi
    check_alike(real, imag)
    kind = type(real).__name__ if type(real).__module__.startswith("neuralop.") else None
    on_cuda: OnCuda
    if kind == "Flattened1dConv":
        real, imag = real.conv, imag.conv
        check_pair(real, imag)
        function, shape, on_cuda = _skip, [real.in_channels, 3, 2], "with kernels"
    elif kind == "SoftGating":
        function, shape, on_cuda = (
            _gate,
            [real.in_features, *[3] * (real.weight.dim() - 2)],
            "always",
        )
    elif kind == "ChannelMLP":
        _layers(real), _layers(imag)
        function, shape, on_cuda = _channel_mlp, [real.in_channels, 3, 2], "always"
    else:
        return pair(real, imag)
    return Computed(
        lambda x, precision: function(real, imag, x, precision),
        lambda: sample(2, *shape),
        lambda x: x.dim() > 2,
        on_cuda=on_cuda,
    )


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


class _SpectralConv(Spectral):
    on_cuda = "never"  # Its FFTs of one axis at a time take more launches, for about as many bytes.


LIBRARY = Library(
    "neuraloperator",
    "neuralop.layers.",
    {
        "channel_mlp.ChannelMLP": _real_network,
        "skip_connections.Flattened1dConv": _real_network,
        "complex.ComplexValued": _complex_valued,
        "fno_block.FNOBlocks": _blocks,
        "spectral_convolution.SpectralConv": _SpectralConv,
    },
    complex_under="complex.",
)
