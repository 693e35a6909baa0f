"""Layer, group and RMS norms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.norm.functions import _normalize_rows, group_norm, layer_norm
from cplx_kernels.acceleration.adapters.batch_norms import joined, matrices, near_eps
from cplx_kernels.acceleration.stage import Adapter, Stage, refuse


@dataclass
class _PerSample(Stage):
    module: Any
    #: The last axes of an input that the module takes.
    shape: tuple[int, ...]
    function: Callable[[Tensor], Tensor]
    contiguous: bool = False

    def probes(self) -> list[tuple[Any, ...]]:
        return near_eps(self.module.eps, 3, *self.shape)

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        return self.function(x)


def _layer_norm(m: Any) -> Stage:
    def function(x: Tensor) -> Tensor:
        return layer_norm(x, m.normalized_shape, matrices(m.weight), joined(m.bias), m.eps)

    return _PerSample(m, m.normalized_shape, function, contiguous=True)


def _group_norm(m: Any) -> Stage:
    def function(x: Tensor) -> Tensor:
        return group_norm(x, m.num_groups, matrices(m.weight), joined(m.bias), m.eps)

    return _PerSample(m, (m.num_channels, 5), function)


def _rms_norm(m: Any) -> Stage:
    def function(x: Tensor) -> Tensor:
        return _normalize_rows(x, m.normalized_shape, matrices(m.weight), None, "rms", m.eps, None)

    return _PerSample(m, m.normalized_shape, function)


_COMPLEXTORCH = "complextorch.nn.modules."
_TORCHCOMPLEX = "torchcomplex.nn.modules."
_TORCHCVNN = "torchcvnn.nn.modules."
_MIXES_SAMPLES = refuse("it mixes the samples of a batch, which our norm of that name does not")

ADAPTERS: dict[str, Adapter] = {
    _COMPLEXTORCH + "groupnorm.GroupNorm": _group_norm,
    _COMPLEXTORCH + "layernorm.LayerNorm": _layer_norm,
    _COMPLEXTORCH + "rmsnorm.RMSNorm": _rms_norm,
    _TORCHCOMPLEX + "groupnorm.GroupNorm": _MIXES_SAMPLES,
    _TORCHCOMPLEX + "layernorm.LayerNorm": _layer_norm,
    _TORCHCVNN + "normalization.LayerNorm": _MIXES_SAMPLES,
    _TORCHCVNN + "normalization.RMSNorm": _MIXES_SAMPLES,
}
