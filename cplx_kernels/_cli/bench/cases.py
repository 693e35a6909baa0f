"""What is measured: the shapes, their random operands, and each contender's call."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._cli.bench import baselines
from cplx_kernels._ops.activation.fusion import Activation
from cplx_kernels.nn import ModReLU
from cplx_kernels.nn.activations import as_module


@dataclass(frozen=True)
class Shape:
    """`count` products of (m, k) by (k, n): one if dense, else one a group or one a mode."""

    m: int
    k: int
    n: int
    group: str = "custom"
    real_input: bool = False
    count: tuple[int, ...] = ()

    @property
    def kind(self) -> str:
        return ("dense", "grouped", "modewise")[len(self.count)]

    @property
    def flops(self) -> int:
        """Of the forward pass: 8MNK, and half of that for a real input."""
        return (4 if self.real_input else 8) * self.m * self.k * self.n * math.prod(self.count)

    def __str__(self) -> str:
        product = f"{self.m}x{self.k}x{self.n}"
        if self.count:
            return f"{'x'.join(map(str, self.count))} of {product}"
        return f"{product} real" if self.real_input else product


DENSE = (
    Shape(128, 784, 32, "paper", real_input=True),
    Shape(128, 3072, 64, "paper", real_input=True),
    Shape(128, 64, 32, "paper"),
    Shape(128, 207, 207, "paper"),
    Shape(1, 256, 256, "latency"),
    Shape(32, 64, 64, "latency"),
    Shape(16384, 64, 64, "tall"),
    Shape(65536, 181, 181, "tall"),
    *(Shape(size, size, size, "square") for size in (512, 1024, 2048)),
)
GPU_ONLY = (
    Shape(16384, 256, 256, "tall"),
    *(Shape(size, size, size, "square") for size in (4096, 8192)),
)
GROUPED = Shape(4140, 96, 96, "grouped", count=(8,))
MODEWISE = Shape(8, 64, 64, "per mode", count=(64, 33))

#: A call returns the output, and after it the gradients if it includes the backward pass.
Call = Callable[[], Sequence[Tensor]]


class Case:
    """One shape, activation, precision and pass, with operands that all contenders share."""

    def __init__(
        self, shape: Any, activation: str, precision: str, backward: bool, device: torch.device
    ) -> None:
        self.shape, self.precision, self.backward, self.device = shape, precision, backward, device
        module = ModReLU(shape.n, -0.5) if activation == "modrelu" else as_module(activation)
        assert module is not None
        self.activation: Activation = module.to(device).requires_grad_(backward)
        self._generator = torch.Generator(device).manual_seed(0)

        # Gabor's envelope is 0.1 wide, and tanh has poles beyond 1.5.
        self.x, parameters = self._operands({"gabor": 0.1, "tanh": 0.3}.get(activation, 1.0))
        self.parameters = [tensor.requires_grad_(backward) for tensor in parameters]
        self._grad: Tensor | None = None

    def _operands(self, spread: float) -> tuple[Tensor, list[Tensor]]:
        """The input and the parameters, for pre-activations of about this size."""
        m, k, n, count = self.shape.m, self.shape.k, self.shape.n, self.shape.count
        if self.shape.kind == "modewise":
            x, parameters = self._random(m, k, *count), [self._random(k, n, *count)]
        else:
            x = self._random(m, *count, k)
            parameters = [self._random(*count, n, k) * spread / k**0.5]
            parameters.append(self._random(*count, n) * spread / 10)
        # A real input is data, which takes no gradient.
        x = x.real.contiguous() if self.shape.real_input else x.requires_grad_(self.backward)
        return x, parameters

    def _random(self, *size: int) -> Tensor:
        return torch.randn(
            size, dtype=torch.complex64, device=self.device, generator=self._generator
        )

    def _layer(self, name: str, activation: Activation) -> baselines.Layer:
        if name == "ours":
            return baselines.ours(self.shape.kind, activation, self.precision)
        if self.shape.kind == "grouped":
            return baselines.native_grouped(activation)
        if self.shape.kind == "modewise":
            return baselines.native_modewise
        if name == "augmented":
            expanded = baselines.expand(self.parameters[0], self.shape.real_input)
            return baselines.augmented(activation, None if self.backward else expanded)
        if name in ("compiled", "wrapper"):
            return baselines.compiled(activation, complex_wrapper=name == "wrapper")
        return {"native": baselines.native, "naive": baselines.naive}[name](activation)

    def call(self, name: str) -> Call:
        """A contender. Those that need a complex input get it cast beforehand, untimed."""
        layer, x = self._layer(name, self.activation), self.x
        if name in ("native", "compiled", "wrapper"):
            x = x.to(x.dtype.to_complex())
        arguments = (x, *self.parameters)
        if not self.backward:
            return lambda: (layer(*arguments),)
        leaves = [t for t in (*arguments, *self.activation.parameters()) if t.requires_grad]
        if self._grad is None:
            y = layer(*arguments)
            values = self._random(*y.shape)
            self._grad = torch.empty_like(y).copy_(values if y.is_complex() else values.real)

        def step() -> Sequence[Tensor]:
            y = layer(*arguments)
            return y, *torch.autograd.grad(y, leaves, self._grad)

        return step

    def _checked_rows(self) -> slice:
        """Some 256 rows from all over the batch."""
        return slice(None, None, max(1, self.shape.m // 256))

    @torch.no_grad()
    def exact_rows(self) -> tuple[slice, Tensor]:
        """A part of the batch, and its output in complex128."""
        rows = self._checked_rows()
        layer = self._layer("native", copy.deepcopy(self.activation).double())
        return rows, layer(*(t.to(torch.complex128) for t in (self.x[rows], *self.parameters)))
