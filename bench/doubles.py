"""The benchmark's cases in complex128."""

import torch
from torch import Tensor

import cplx_kernels as ck
from cplx_kernels._cli.bench.baselines import Layer
from cplx_kernels._cli.bench.cases import Case
from cplx_kernels._ops.activation.fusion import Activation


class DoubleCase(Case):
    def _random(self, *size: int) -> Tensor:
        return torch.randn(
            size, dtype=torch.complex128, device=self.device, generator=self._generator
        )


class GramCase(DoubleCase):
    """`o @ o.mH`, as in the stochastic reconfiguration of a quantum state."""

    def _operands(self, spread: float) -> tuple[Tensor, list[Tensor]]:
        return self._random(self.shape.m, self.shape.k), []

    def _layer(self, name: str, activation: Activation) -> Layer:
        multiply = ck.matmul if name == "ours" else torch.matmul
        return lambda o: multiply(o, o.mH)

    def _checked_rows(self) -> slice:
        return slice(None)
