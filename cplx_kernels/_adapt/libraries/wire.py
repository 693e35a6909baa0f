"""WIRE, which is no package: projects hold their own copies of its layer."""

from typing import Any

import torch
from torch import Tensor

from cplx_kernels._adapt.libraries.library import Library
from cplx_kernels._adapt.stages.products import check_torchs
from cplx_kernels._adapt.stages.stage import Computed, Stage
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.product.functions import linear


def _gabor_layer(m: Any) -> Stage:
    """The first of a network has a real weight and a real input."""
    layer, omega, scale = m.linear, m.omega_0, m.scale_0
    check_torchs(layer)

    def function(x: Tensor, precision: str | None) -> Tensor:
        if isinstance(omega, Tensor):
            gabor = Formula("gabor", (), torch.complex(omega, scale).reshape(-1))
        else:
            gabor = Formula("gabor", (float(omega), float(scale)), None)
        bias = None if layer.bias is None else layer.bias.to(torch.complex64)
        return linear(x, layer.weight.to(torch.complex64), bias, gabor, precision=precision)

    dtype = torch.complex64 if layer.weight.is_complex() else torch.float32
    return Computed(
        function,
        lambda: torch.randn(2, 3, layer.in_features, dtype=dtype),
        lambda x: layer.weight.dtype == dtype and not torch.is_autocast_enabled(x.device.type),
        dtype,
    )


LIBRARY = Library("WIRE", "*.", {"ComplexGaborLayer": _gabor_layer}, complex_under=None)
