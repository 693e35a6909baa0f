"""asteroid, which makes a complex module from two copies of any real one."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.libraries.library import Library
from cplx_kernels._adapt.stages.chains import Chain
from cplx_kernels._adapt.stages.norms import split_norm
from cplx_kernels._adapt.stages.pointwise import pointwise, split_formula
from cplx_kernels._adapt.stages.products import pair
from cplx_kernels._adapt.stages.stage import Adapter, Computed, Stage, check_alike, sample


def _multiplication(m: Any) -> Stage:
    real, imag = m.re_module, m.im_module
    if type(real).__name__ != "SingleRNN":
        return pair(real, imag, contiguous=True)
    check_alike(real, imag)
    if real.rnn.dropout or imag.rnn.dropout:
        raise Unsafe("its dropout would draw other random numbers")

    def function(x: Tensor, _: Any) -> Tensor:
        """Each real network runs once, with the two parts as one batch."""
        both = torch.cat([x.real, x.imag])
        (rr, ri), (ir, ii) = real(both).tensor_split(2), imag(both).tensor_split(2)
        return torch.complex(rr - ii, ri + ir)

    return Computed(
        function,
        lambda: sample(2, 3, real.rnn.input_size),
        lambda x: x.dim() == 3,
        contiguous=True,
        on_cuda="always",
    )


def _on_each_part(m: Any) -> Stage:
    if isinstance(m.re_module, _BatchNorm):
        return split_norm(m.re_module, m.im_module, contiguous=True)
    return pointwise(split_formula(m.re_module, m.im_module), m, contiguous=True)


def _block(layer: str) -> Adapter:
    def adapter(block: Any) -> Stage:
        first = getattr(block, layer)
        parts = getattr(first, "re_module", None), getattr(first, "im_module", None)
        return Chain([first, block.norm, block.activation], pair(*parts))

    return adapter


LIBRARY = Library(
    "asteroid",
    "asteroid.",
    {
        "complex_nn.OnReIm": _on_each_part,
        "complex_nn.ComplexMultiplicationWrapper": _multiplication,
        "masknn.convolutional.DCUNetComplexEncoderBlock": _block("conv"),
        "masknn.convolutional.DCUNetComplexDecoderBlock": _block("deconv"),
    },
    complex_under="complex_nn.",
)
