"""Activations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.stage import Stage, sample
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._runtime.routing import run

#: Each quadrant, both axes, and moduli on both sides of any usual threshold.
POINTS = [0.7 + 0.4j, -1.3 + 0.2j, -0.1 - 2.1j, 3.2 - 0.9j, 0.05 + 0.02j, 1.5, -0.6, 0.8j, -1.1j]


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

    def probes(self) -> Probes:
        x = torch.cat([torch.tensor(POINTS), sample(8)])
        return [(x[:, None, None].repeat(1, self._count(), 2),)]

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and (self._count() == 1 or x.dim() > 1)

    def fits(self, features: int, rank: int) -> bool:
        """Whether it can be fused into a stage with its features on this axis."""
        return self._count() == 1 or (rank > 1 and features % rank in (self.dim, self.dim + rank))

    def handed_out(self, y: Tensor) -> Tensor:
        """A copy, if our backward pass reads a result that the caller is free to edit."""
        saved = y.requires_grad and ACTIVATIONS[self.formula.name].saves_output
        return y.clone() if saved and self.editable else y

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        return self.handed_out(run("activate", x, None, *self.formula, self.dim))


def pointwise(formula: Formula | None, module: Any, *, contiguous: bool = False) -> Pointwise:
    if formula is None:
        raise Unsafe("its function is not one of our activations")
    if any(getattr(child, "inplace", False) for child in module.children()):
        raise Unsafe("it writes to its input")
    return Pointwise(formula, contiguous=contiguous)


@dataclass(frozen=True)
class KnownActivation:
    """The adapter of someone else's activation. `convert` fuses by its formula too."""

    #: The name of one of ours, or a function that finds a module's formula, if it has one.
    match: str | Callable[[Any], Formula | None]
    #: Those that end in torch's `stack`, `angle` or `abs` have a contiguous result.
    contiguous: bool = False

    def formula(self, module: Any) -> Formula | None:
        return Formula(self.match) if isinstance(self.match, str) else self.match(module)

    def check_after(self, layer: Any) -> None:
        """Raises `Unsafe` if the formula does not hold on all that this linear layer may give."""

    def __call__(self, module: Any) -> Stage:
        return pointwise(self.formula(module), module, contiguous=self.contiguous)


#: torch's real modules, as applied to each part.
_REAL: dict[type, Callable[[Any], Formula | None]] = {
    torch.nn.ReLU: lambda m: Formula("relu"),
    torch.nn.LeakyReLU: lambda m: Formula("leaky_relu", (float(m.negative_slope),)),
    torch.nn.GELU: lambda m: Formula("gelu") if m.approximate == "none" else None,
    torch.nn.Tanh: lambda m: Formula("split_tanh"),
    torch.nn.Sigmoid: lambda m: Formula("split_sigmoid"),
    torch.nn.Softshrink: lambda m: Formula("softshrink", (float(m.lambd),)),
}


def split_formula(real: Any, imag: Any) -> Formula | None:
    """For one real module on each part."""
    kind = type(real)
    if type(imag) is not kind or "forward" in real.__dict__ or "forward" in imag.__dict__:
        return None
    if kind is torch.nn.PReLU:
        return Formula("prelu", (), torch.complex(real.weight, imag.weight))
    if kind not in _REAL:
        return None
    formula = _REAL[kind](real)
    return formula if formula == _REAL[kind](imag) else None


def modrelu(bias: Tensor) -> Formula | None:
    """Several biases would run along whichever axes they broadcast to."""
    return Formula("modrelu", (), bias.reshape(1)) if bias.numel() == 1 else None
