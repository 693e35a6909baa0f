"""The convolutions that are measured, and the ways to compute them in plain torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._cli.bench import baselines
from cplx_kernels._cli.bench.cases import Case
from cplx_kernels._ops.activation.fusion import Activation
from cplx_kernels._ops.conv import augmented, functions
from cplx_kernels._ops.conv.checks import PerAxis, per_axis

BASELINES = ("native", "naive", "augmented")


@dataclass(frozen=True)
class Convolution:
    """A layer of the model that `group` names."""

    group: str
    input: tuple[int, ...]
    n: int
    kernel: tuple[int, ...]
    stride: PerAxis = 1
    padding: PerAxis = 0
    dilation: PerAxis = 1
    transposed: bool = False
    channels_last: bool = False

    @property
    def function_name(self) -> str:
        return f"conv{'_transpose' * self.transposed}{len(self.kernel)}d"

    @property
    def window(self) -> dict[str, tuple[int, ...]]:
        names = ("stride", "padding", "dilation")
        return {name: per_axis(name, getattr(self, name), len(self.kernel), 0) for name in names}

    @property
    def weight(self) -> tuple[int, ...]:
        channels = (self.input[1], self.n) if self.transposed else (self.n, self.input[1])
        return (*channels, *self.kernel)

    @property
    def flops(self) -> int:
        """Of the forward pass, counting four real products."""
        axes = zip(self.input[2:], self.kernel, *self.window.values(), strict=True)
        pixels = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]
        narrow = self.input[2:] if self.transposed else pixels
        return 8 * self.input[0] * math.prod(narrow) * math.prod(self.weight)

    def __str__(self) -> str:
        size, kernel = ("x".join(map(str, sizes)) for sizes in (self.input, self.kernel))
        return f"{size} to {self.n}, {kernel}{' T' * self.transposed}"


#: The layers of public models, with smaller batches.
LAYERS = (
    Convolution("DCCRN", (2, 1, 256, 200), 16, (5, 2), (2, 1), (2, 0)),
    Convolution("DCCRN", (2, 64, 32, 200), 128, (5, 2), (2, 1), (2, 0)),
    Convolution("DCCRN", (2, 256, 16, 200), 64, (5, 2), (2, 1), (2, 0), transposed=True),
    Convolution("DCUNet", (2, 32, 129, 65), 64, (7, 5), 2, (3, 2)),
    Convolution("DCUNet", (2, 128, 65, 33), 64, (5, 3), 2, (2, 1), transposed=True),
    Convolution("SGMSE", (1, 64, 129, 65), 128, (4, 4), 2, 2, (4, 1)),
    Convolution("Deep Complex Networks", (64, 11, 32, 32), 11, (3, 3), 1, 1),
    Convolution("Deep Complex Networks", (64, 44, 8, 8), 44, (3, 3), 1, 1),
    Convolution("MusicNet", (64, 32, 256), 64, (3,), 1, 1),
    Convolution("MRI", (1, 32, 256, 320), 32, (3, 3), 1, 1),
    Convolution("U-Net", (1, 128, 40, 40), 128, (3, 3), 1, 1),
    Convolution("PolSAR", (8, 48, 64, 64), 16, (3, 3), 1, 1),
    Convolution("RadioML", (128, 1, 128), 16, (5,), 1, 2),
    Convolution("pointwise", (8, 64, 64, 64), 64, (1, 1)),
)


def layers(channels_last: bool, batches: int = 1) -> list[Convolution]:
    """The list, in one memory format and with that many times the batch."""
    return [
        replace(c, input=(c.input[0] * batches, *c.input[1:]), channels_last=channels_last)
        for c in LAYERS
    ]


class ConvolutionCase(Case):
    shape: Convolution

    def _operands(self, spread: float) -> tuple[Tensor, list[Tensor]]:
        c = self.shape
        x, weight = self._random(*c.input), self._random(*c.weight)
        weight *= spread / math.sqrt(c.input[1] * math.prod(c.kernel))
        if c.channels_last:
            x, weight = (t.movedim(1, -1).contiguous().movedim(-1, 1) for t in (x, weight))
        return x.requires_grad_(self.backward), [weight, self._random(c.n) * spread / 10]

    def _layer(self, name: str, activation: Activation) -> baselines.Layer:
        c, window = self.shape, self.shape.window
        if name == "ours":
            ours = getattr(functions, c.function_name)
            options = window | {"activation": activation, "precision": self.precision}
            return lambda *operands: ours(*operands, **options)

        plain = baselines.plain(activation)

        def act(z: Tensor) -> Tensor:
            # The formulas are quickest on a contiguous view.
            return plain(z) if z.is_contiguous() else plain(z.movedim(1, -1)).movedim(-1, 1)

        def convolve(*operands: Tensor) -> Tensor:
            return getattr(F, c.function_name)(*operands, **window)

        if name == "augmented":
            return self._augmented(convolve, act)
        if name == "native":
            return lambda *operands: act(convolve(*operands))
        return lambda x, w, bias: act(
            torch.complex(
                convolve(x.real, w.real, bias.real) - convolve(x.imag, w.imag),
                convolve(x.imag, w.real, bias.imag) + convolve(x.real, w.imag),
            )
        )

    def _augmented(self, convolve: baselines.Layer, act: Callable[..., Tensor]) -> baselines.Layer:
        """One real convolution, which leaves channels last whatever the input's format.

        Inference is given the weight already expanded; training cannot be.
        """

        def expand(weight: Tensor) -> Tensor:
            blocks = augmented.blocks(weight, True, 1 - self.shape.transposed)
            return blocks.movedim(1, -1).contiguous().movedim(-1, 1)

        expanded = None if self.backward else expand(self.parameters[0])

        def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            real_weight = expand(weight) if expanded is None else expanded
            z = convolve(augmented.as_real(x), real_weight, torch.view_as_real(bias).flatten())
            return act(augmented.as_complex(z))

        return layer

    def _checked_rows(self) -> slice:
        """The last sample."""
        return slice(-1, None)
