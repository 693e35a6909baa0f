"""Modules that make a complex module from two copies of any real one."""

from typing import Any

from torch.nn.modules.batchnorm import _BatchNorm

from cplx_kernels.acceleration.adapters.norms import split_norm
from cplx_kernels.acceleration.adapters.pointwise import pointwise
from cplx_kernels.acceleration.adapters.products import pair
from cplx_kernels.acceleration.stage import Adapter, Stage
from cplx_kernels.interop.equivalents import split_formula


def _on_each_part(m: Any) -> Stage:
    if isinstance(m.re_module, _BatchNorm):
        return split_norm(m.re_module, m.im_module, contiguous=True)
    return pointwise(split_formula(m.re_module, m.im_module), m, contiguous=True)


ADAPTERS: dict[str, Adapter] = {
    "asteroid.complex_nn.OnReIm": _on_each_part,
    "asteroid.complex_nn.ComplexMultiplicationWrapper": lambda m: pair(
        m.re_module, m.im_module, contiguous=True
    ),
}
