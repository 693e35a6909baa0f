"""neuraloperator's `SpectralConv`.

The original transforms the whole grid, shifts it, and cuts out the modes that it keeps. It then
pastes the result into a grid of zeros, and shifts and transforms that. Here each axis is cut as
soon as it is transformed, and the shifts are folded into the indices. Where few modes are kept, a
product with those rows of the Fourier matrix is faster still than an FFT.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.stage import Stage
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.product.functions import matmul, modewise_linear

#: On the CPU, an axis that keeps no more modes than this is transformed by a product.
_MOST_MODES_OF_A_PRODUCT = 64
_POWER_OF_LENGTH = {"forward": 1.0, "ortho": 0.5, "backward": 0.0, None: 0.0}


class _Axis(NamedTuple):
    dim: int
    #: The frequency that each kept mode is read from, and the one that it is written to.
    source: Tensor
    target: Tensor
    #: Whether the signal is real along it, and only half of its spectrum is stored.
    halved: bool

    def by_product(self) -> bool:
        return self.source.is_cpu and len(self.source) <= _MOST_MODES_OF_A_PRODUCT


def _waves(frequencies: Tensor, length: int, scale: float) -> Tensor:
    """(modes, length): scale exp(2 pi i f t / length)."""
    turns = frequencies[:, None] * torch.arange(length, device=frequencies.device) % length
    angles = turns.double() * (2 * math.pi / length)
    return torch.complex((scale * angles.cos()).float(), (scale * angles.sin()).float())


def _times(x: Tensor, matrix: Tensor, dim: int, activation: str | None = None) -> Tensor:
    """Contracts an axis of x, counted from the end, with the first axis of the matrix."""
    if dim == -1:
        return matmul(x, matrix, activation=activation, precision="highest")
    y = matmul(matrix.T, x.flatten(dim + 1), precision="highest")
    return y.unflatten(-1, x.shape[dim + 1 :])


def _analyse(x: Tensor, axis: _Axis, norm: str | None) -> Tensor:
    length = x.shape[axis.dim]
    if axis.by_product():
        return _times(
            x, _waves(-axis.source, length, length ** -_POWER_OF_LENGTH[norm]).T, axis.dim
        )
    transform = torch.fft.rfft if axis.halved else torch.fft.fft
    return transform(x, dim=axis.dim, norm=norm).index_select(axis.dim, axis.source)


def _synthesise(x: Tensor, axis: _Axis, stored: int, length: int, norm: str | None) -> Tensor:
    """As the inverse FFT does, this drops the frequencies that a shorter output does not have."""
    if not axis.by_product():
        shape = list(x.shape)
        shape[axis.dim] = stored
        spectrum = x.new_zeros(shape).index_copy_(axis.dim, axis.target, x)
        transform = torch.fft.irfft if axis.halved else torch.fft.ifft
        return transform(spectrum, length, axis.dim, norm)
    f = axis.target
    # Half a spectrum stands for both halves, except at zero and at the Nyquist frequency.
    count = (2 * f <= length).int() + ((f > 0) & (2 * f < length)) if axis.halved else f < length
    waves = _waves(f, length, length ** (_POWER_OF_LENGTH[norm] - 1)) * count[:, None]
    return _times(x, waves, axis.dim, "real" if axis.halved else None)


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
        m = self.module
        sizes = [min(modes, 8) + 1 + axis for axis, modes in enumerate(m.n_modes)]
        x = torch.randn(2, m.in_channels, *sizes, dtype=self._dtype())
        return [(x,), (x[..., 1:], tuple(size + 2 for size in sizes))]

    def takes(self, x: Tensor) -> bool:
        return x.dtype == self._dtype() and x.dim() == self.module.order + 2 and x.numel() > 0

    def _axis(self, index: int, stored: int, kept: int, device: torch.device) -> _Axis:
        """The original keeps the middle of each shifted axis, but the start of the last axis."""
        m = self.module
        last, centre = index == m.order - 1, stored // 2
        place = torch.arange(kept, device=device) + (0 if last else centre - kept // 2)
        shifted = not last or (m.complex_data and m.order > 1)
        source = (place - centre) % stored if shifted else place
        target = place if last else (place + centre) % stored
        return _Axis(index - m.order, source, target, last and not m.complex_data)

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
        axes = [self._axis(i, stored[i], kept[i], x.device) for i in range(m.order)]
        for axis in reversed(axes):
            x = _analyse(x, axis, m.fft_norm)
        x = self._mix(x, kept, precision)
        for axis, size, length in zip(axes, stored, output_shape, strict=True):
            x = _synthesise(x, axis, size, length, m.fft_norm)
        return x if m.bias is None else x + m.bias
