"""neuraloperator's `SpectralConv`.

The original transforms the whole grid, shifts it, and cuts out the modes that it keeps. It then
pastes the result into a grid of zeros, and shifts and transforms that. Here only the kept modes are
transformed, and the shifts are folded into their indices.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.stage import Stage
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.product.functions import modewise_linear
from cplx_kernels._ops.spectral.modes import FEWEST_VALUES, Axis, analyse, synthesise, wrapped


@dataclass
class Spectral(Stage):
    module: Any
    contiguous = True

    def __post_init__(self) -> None:
        if self.module.fno_block_precision != "full":
            raise Unsafe("it computes in half precision")

    def _dtype(self) -> torch.dtype:
        return torch.complex64 if self.module.complex_data else torch.float32

    def probes(self) -> Probes:
        """A tiny signal goes by FFTs and a larger one by products. Odd sizes show the shifts."""
        m = self.module
        tiny = torch.randn(1, m.in_channels, *[3] * (m.order - 1), 4, dtype=self._dtype())
        sizes = [min(modes, 8) + 1 + axis for axis, modes in enumerate(m.n_modes)]
        batch = 2 + FEWEST_VALUES // (m.in_channels * torch.Size(sizes).numel())
        x = torch.randn(batch, m.in_channels, *sizes, dtype=self._dtype())
        larger = tuple(size + 2 for size in sizes)
        return [(tiny,), (tiny, (8,) * m.order), (x,), (x[..., 1:], larger)]

    def takes(self, x: Tensor) -> bool:
        return x.dtype == self._dtype() and x.dim() == self.module.order + 2 and x.numel() > 0

    def _axes(self, index: int, size: int, kept: int, new_size: int) -> tuple[Axis, Axis]:
        """Where the modes are read and written.

        The original keeps the middle of each shifted axis, but the start of the last axis.
        """
        m = self.module
        last, centre = index == m.order - 1, size // 2
        source = target = 0 if last else -(kept // 2)
        if last and m.complex_data and m.order > 1:
            source = -centre
        # Up to 2.0 it shifts back by a second fftshift, which is one short on an odd axis.
        if not last and not hasattr(m, "enforce_hermitian_symmetry"):
            target -= size % 2
        dim, halved = index - m.order, last and not m.complex_data
        return (
            Axis(dim, size, wrapped(source, kept, size), halved),
            Axis(dim, new_size, wrapped(target, kept, size), halved),
        )

    def _mix(self, x: Tensor, kept: list[int], precision: str | None) -> Tensor:
        m = self.module
        cuts = [
            slice((most - n) // 2, (most - n) // 2 + n)
            for most, n in zip(m.max_n_modes, kept, strict=True)
        ]
        if not m.complex_data:
            cuts[-1] = slice(kept[-1])
        index = (*[slice(None)] * (1 if m.separable else 2), *cuts)
        if m.separable or type(m.weight).__name__ != "DenseTensor":
            return m._contract(x, m.weight[index], separable=m.separable)
        weight = m.weight.tensor if kept == list(m.max_n_modes) else m.weight.tensor[index]
        return modewise_linear(x, weight, precision=precision)

    def run(
        self,
        x: Tensor,
        activation: Formula | None,
        precision: str | None,
        output_shape: Sequence[int] | None = None,
    ) -> Any:
        m, sizes = self.module, list(x.shape[2:])
        stored = sizes if m.complex_data else [*sizes[:-1], sizes[-1] // 2 + 1]
        kept = [min(size, modes) for size, modes in zip(stored, m.n_modes, strict=True)]
        if any(n > most for n, most in zip(kept, m.max_n_modes, strict=True)):
            return NotImplemented
        if output_shape is None:
            factors = m.resolution_scaling_factor or [1] * m.order
            output_shape = [round(size * f) for size, f in zip(sizes, factors, strict=True)]
        pairs = [self._axes(i, sizes[i], kept[i], output_shape[i]) for i in range(m.order)]
        sources, targets = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        x = self._mix(analyse(x, sources, m.fft_norm), kept, precision)
        x = synthesise(x, targets[:-1], m.fft_norm)
        # After 2.0 it takes the last stored mode for the Nyquist frequency of any even output.
        zeroes = getattr(m, "enforce_hermitian_symmetry", False) and not m.complex_data
        if zeroes and kept[-1] == stored[-1] and output_shape[-1] % 2 == 0:
            x = torch.cat([x[..., :-1], x[..., -1:].real], -1)
        x = synthesise(x, targets[-1:], m.fft_norm)
        return x if m.bias is None else x + m.bias
