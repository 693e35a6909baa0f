"""Activations."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.acceleration.stage import Adapter, Stage, activate_alone, sample
from cplx_kernels.interop.equivalents import FORMULAS, PROBE, TORCHCVNN_MODRELU, Matcher
from cplx_kernels.interop.evidence import Unsafe, class_name


@dataclass
class Pointwise(Stage):
    formula: Formula
    #: The axis of a parameter that has several values.
    dim: int = 1
    #: Whether the original's output can be edited in place before the backward pass.
    editable: bool = True
    contiguous: bool = False

    def _count(self) -> int:
        return 1 if self.formula.parameter is None else self.formula.parameter.numel()

    def probes(self) -> list[tuple[Any, ...]]:
        x = torch.cat([torch.tensor(PROBE), sample(8)])
        return [(x[:, None].repeat(1, self._count()),)]

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and (self._count() == 1 or x.dim() > 1)

    def fits(self, features: int, rank: int) -> bool:
        """Whether it can be fused into a stage with its features on this axis."""
        return self._count() == 1 or (rank > 1 and self.dim % rank == features % rank)

    def handed_out(self, y: Tensor) -> Tensor:
        """A copy, if our backward pass reads a result that the caller is free to edit."""
        saved = y.requires_grad and ACTIVATIONS[self.formula.name].saves_output
        return y.clone() if saved and self.editable else y

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        return self.handed_out(activate_alone(x, self.formula, self.dim))


@dataclass
class _PolarModReLU(Stage):
    """torchcvnn's takes the phase of 0 to be 0, and so gives relu(b) there, where ours gives 0."""

    bias: Tensor
    contiguous = True

    def probes(self) -> list[tuple[Any, ...]]:
        return [(torch.tensor([0, *PROBE]),)]

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        y = activate_alone(x, Formula("modrelu", (), self.bias.reshape(1)), 0)
        return torch.where(x == 0, self.bias.relu().to(y.dtype), y)


def pointwise(formula: Formula | None, module: Any, *, contiguous: bool = False) -> Pointwise:
    if formula is None:
        raise Unsafe("its function is not one of our activations")
    if any(getattr(child, "inplace", False) for child in module.children()):
        raise Unsafe("it writes to its input")
    return Pointwise(formula, contiguous=contiguous)


def _adapter(name: str, matcher: Matcher) -> Adapter:
    # These end in torch's `stack`, `angle` or `abs`, whose results are contiguous.
    contiguous = name.endswith((".CReLU", ".CGELU", "Cardioid", "Cardiod", ".Mod"))
    return lambda m: pointwise(matcher(m), m, contiguous=contiguous)


ADAPTERS: dict[str, Adapter] = {name: _adapter(name, match) for name, match in FORMULAS.items()}
ADAPTERS[TORCHCVNN_MODRELU] = lambda m: _PolarModReLU(m.b)
# It is as likely to be for real tensors, so it is only ever fused.
del ADAPTERS[class_name(torch.nn.Tanh)]
