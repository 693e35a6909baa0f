"""Modules that make a complex module from two copies of any real one."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels.acceleration.adapters.batch_norms import split_norm
from cplx_kernels.acceleration.adapters.pointwise import pointwise
from cplx_kernels.acceleration.adapters.products import pair
from cplx_kernels.acceleration.stage import Adapter, Stage, check_alike, sample
from cplx_kernels.interop.equivalents import split_formula
from cplx_kernels.interop.evidence import Unsafe


@dataclass
class _Recurrent(Stage):
    """Each real network runs once, with the two parts as one batch, instead of once for each."""

    real: Any
    imag: Any
    contiguous = True

    def probes(self) -> list[tuple[Any, ...]]:
        return [(sample(2, 3, self.real.rnn.input_size),)]

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and x.dim() == 3

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        both = torch.cat([x.real, x.imag])
        (rr, ri), (ir, ii) = self.real(both).tensor_split(2), self.imag(both).tensor_split(2)
        return torch.complex(rr - ii, ri + ir)


def _multiplication(m: Any) -> Stage:
    real, imag = m.re_module, m.im_module
    if type(real).__name__ != "SingleRNN":
        return pair(real, imag, contiguous=True)
    check_alike(real, imag)
    if real.rnn.dropout or imag.rnn.dropout:
        raise Unsafe("its dropout would draw other random numbers")
    return _Recurrent(real, imag)


def _on_each_part(m: Any) -> Stage:
    if isinstance(m.re_module, _BatchNorm):
        return split_norm(m.re_module, m.im_module, contiguous=True)
    return pointwise(split_formula(m.re_module, m.im_module), m, contiguous=True)


ADAPTERS: dict[str, Adapter] = {
    "asteroid.complex_nn.OnReIm": _on_each_part,
    "asteroid.complex_nn.ComplexMultiplicationWrapper": _multiplication,
}
