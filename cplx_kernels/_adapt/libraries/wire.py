"""WIRE, which is no package: projects hold their own copies of its layer."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._adapt.libraries.library import Library
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.products import check_torchs
from cplx_kernels._adapt.stages.stage import Stage
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.product.functions import linear


@dataclass
class _GaborLayer(Stage):
    """The first of a network has a real weight and a real input."""

    module: Any

    def probes(self) -> Probes:
        layer = self.module.linear
        return [(torch.randn(2, 3, layer.in_features, dtype=layer.weight.dtype),)]

    def takes(self, x: Tensor) -> bool:
        single = x.dtype in (torch.complex64, torch.float32)
        autocast = torch.is_autocast_enabled(x.device.type)
        return single and x.dtype == self.module.linear.weight.dtype and not autocast

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        layer, omega, scale = self.module.linear, self.module.omega_0, self.module.scale_0
        if isinstance(omega, Tensor):
            gabor = Formula("gabor", (), torch.complex(omega, scale).reshape(-1))
        else:
            gabor = Formula("gabor", (float(omega), float(scale)), None)
        weight = layer.weight.to(torch.complex64)
        bias = None if layer.bias is None else layer.bias.to(torch.complex64)
        return linear(x, weight, bias, gabor, precision=precision)


def _gabor_layer(m: Any) -> Stage:
    check_torchs(m.linear)
    return _GaborLayer(m)


LIBRARY = Library("WIRE", "*.", {"ComplexGaborLayer": _gabor_layer}, complex_under=None)
