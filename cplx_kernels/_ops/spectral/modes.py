"""Transforms that compute, or start from, only some of the modes.

Each axis is cut as soon as it is transformed, so the next has less to do. Where few modes are kept,
a product with those rows of the Fourier matrix is faster still than an FFT.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._ops.product.functions import matmul
from cplx_kernels._runtime.checks import COMPLEX_OF
from cplx_kernels._runtime.tracing import hint

#: On a CPU, an axis that keeps no more modes than this is transformed by a product.
MOST_MODES_OF_A_PRODUCT = 64
#: On fewer values than this, an FFT takes less time than building that product's matrix.
FEWEST_VALUES = 1 << 13
POWER_OF_LENGTH = {"forward": 1.0, "ortho": 0.5, "backward": 0.0, None: 0.0}

#: Ranges of indices, as (start, stop). They do not overlap.
Runs = Sequence[tuple[Any, Any]]


class Axis(NamedTuple):
    #: Counted from the end, so it is negative.
    dim: int
    #: Of the transform, which is torch's `n`.
    length: int
    #: The modes, in the order in which they are held, by their indices in torch's spectrum.
    runs: Runs
    #: Whether the signal is real along it, and only half of its spectrum is stored.
    halved: bool = False

    @property
    def stored(self) -> int:
        return self.length // 2 + 1 if self.halved else self.length

    @property
    def modes(self) -> int:
        return sum([stop - start for start, stop in self.runs])


def wrapped(start: Any, count: Any, size: Any) -> Runs:
    """The runs of `count` indices from `start` on, around a circle. The start may be negative."""
    start = start + size if start < 0 else start
    if start + count <= size:
        return [(start, start + count)]
    return [(start, size), (0, start + count - size)]


def cut(x: Tensor, dim: int, runs: Runs) -> Tensor:
    pieces = [x.narrow(dim, start, stop - start) for start, stop in runs]
    return torch.cat(pieces, dim) if len(pieces) > 1 else pieces[0]


def pasted(x: Tensor, dim: int, runs: Runs, size: int) -> Tensor:
    """The inverse of `cut`, with zeros elsewhere."""
    (start, stop), *others = runs
    done, inner = stop - start, [0, 0] * (-1 - dim)
    whole = F.pad(x.narrow(dim, 0, done), [*inner, start, size - stop])
    for start, stop in others:
        whole.narrow(dim, start, stop - start).copy_(x.narrow(dim, done, stop - start))
        done += stop - start
    return whole


def by_product(modes: int, length: int, values: int, is_cpu: bool) -> bool:
    """The matrix is built for each call, so it takes enough values to pay for it."""
    few = is_cpu and 0 < modes <= MOST_MODES_OF_A_PRODUCT
    return few and values >= FEWEST_VALUES and values >= 2 * modes * length


def _by_product(x: Tensor, axis: Axis) -> bool:
    values = x.numel() // max(x.shape[axis.dim], 1) * axis.length
    return by_product(hint(axis.modes), hint(axis.length), hint(values), x.is_cpu)


def _frequencies(axis: Axis, device: torch.device) -> Tensor:
    return torch.cat([torch.arange(start, stop, device=device) for start, stop in axis.runs])


def _waves(x: Tensor, frequencies: Tensor, length: int, power: float) -> Tensor:
    """(modes, length): exp(2 pi i f t / length) / length^power, in the precision of x."""
    times = torch.arange(length, device=x.device)
    n = torch.full((), length, dtype=torch.float64, device=x.device)
    circle = torch.polar(n**-power, times * (2 * math.pi / n)).to(COMPLEX_OF[x.dtype])
    return circle[frequencies[:, None] * times % length]


def _times(x: Tensor, matrix: Tensor, dim: int, activation: str | None = None) -> Tensor:
    """Contracts an axis of x with the first axis of the matrix."""
    if dim == -1:
        return matmul(x, matrix, activation=activation, precision="highest")
    y = matmul(matrix.T, x.flatten(dim + 1), activation=activation, precision="highest")
    return y.unflatten(-1, x.shape[dim + 1 :])


def _analyse(x: Tensor, axis: Axis, norm: str | None) -> Tensor:
    if not _by_product(x, axis):
        transform = torch.fft.rfft if axis.halved else torch.fft.fft
        return cut(transform(x, axis.length, axis.dim, norm), axis.dim, axis.runs)
    waves = _waves(x, -_frequencies(axis, x.device), axis.length, POWER_OF_LENGTH[norm])
    if x.shape[axis.dim] > axis.length:
        x = x.narrow(axis.dim, 0, axis.length)
    return _times(x, waves[:, : x.shape[axis.dim]].T, axis.dim)


def _shortened(x: Tensor, axis: Axis) -> tuple[Tensor, Axis]:
    """As an inverse FFT does, this drops the modes that a shorter signal does not have."""
    if all(stop <= axis.stored for _, stop in axis.runs):
        return x, axis
    runs, places, done = [], [], 0
    for start, stop in axis.runs:
        runs.append((min(start, axis.stored), min(stop, axis.stored)))
        places.append((done, done + runs[-1][1] - runs[-1][0]))
        done += stop - start
    return cut(x, axis.dim, places), Axis(axis.dim, axis.length, runs, axis.halved)


def _synthesise(x: Tensor, axis: Axis, norm: str | None) -> Tensor:
    x, axis = _shortened(x, axis)
    f = _frequencies(axis, x.device).view([-1] + [1] * (-1 - axis.dim))
    # Half a spectrum stands for both halves, except at zero and at the Nyquist frequency.
    doubled = (f > 0) & (2 * f < axis.length)
    if _by_product(x, axis):
        waves = _waves(x, f.flatten(), axis.length, 1 - POWER_OF_LENGTH[norm])
        waves = waves * (1 + doubled.view(-1, 1)) if axis.halved else waves
        return _times(x, waves, axis.dim, "real" if axis.halved else None)
    if axis.halved:  # A CPU ignores the imaginary part of those two modes, but cuFFT may not.
        x = torch.complex(x.real, torch.where(doubled, x.imag, 0))
    transform = torch.fft.irfft if axis.halved else torch.fft.ifft
    return transform(pasted(x, axis.dim, axis.runs, axis.stored), axis.length, axis.dim, norm)


def analyse(x: Tensor, axes: Sequence[Axis], norm: str | None = None) -> Tensor:
    """The listed modes of `fftn`, or of `rfftn` if the last of the axes is halved."""
    for axis in axes[::-1]:
        x = _analyse(x, axis, norm)
    return x


def synthesise(x: Tensor, axes: Sequence[Axis], norm: str | None = None) -> Tensor:
    """`ifftn` or `irfftn` of a spectrum that holds x at the listed modes, and 0 elsewhere."""
    for axis in axes:
        x = _synthesise(x, axis, norm)
    return x
