"""Pooling layers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.pool import functions as pooling
from cplx_kernels.acceleration.stage import Adapter, Stage, refuse, sample
from cplx_kernels.interop.evidence import Unsafe

#: Below this, the extra calls of our pools cost more than they save.
_LEAST_ELEMENTS = 2**14


@dataclass
class _Pool(Stage):
    function: Callable[..., Tensor]
    axes: int
    #: The function's arguments after the input. The first is the window, or the output's size.
    arguments: tuple[Any, ...]
    contiguous: bool = False

    def probes(self) -> list[tuple[Any, ...]]:
        window = self.arguments[0]
        sizes = [window] * self.axes if isinstance(window, int) else window
        return [(sample(2, 3, *[3 * (size or 1) + 2 for size in sizes]),)]

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and x.dim() == self.axes + 2 and x.numel() >= _LEAST_ELEMENTS

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        return self.function(x, *self.arguments)


def _average(axes: int, *, contiguous: bool = False) -> Adapter:
    function = getattr(pooling, f"avg_pool{axes}d")

    def adapter(m: Any) -> Stage:
        window = m.kernel_size, m.stride, m.padding, m.ceil_mode, m.count_include_pad
        return _Pool(
            function, axes, (*window, m.divisor_override) if axes > 1 else window, contiguous
        )

    return adapter


def _adaptive(axes: int, *, contiguous: bool = False) -> Adapter:
    function = (
        pooling.adaptive_avg_pool1d,
        pooling.adaptive_avg_pool2d,
        pooling.adaptive_avg_pool3d,
    )[axes - 1]
    return lambda m: _Pool(function, axes, (m.output_size,), contiguous)


def _largest(axes: int) -> Adapter:
    function = getattr(pooling, f"max_pool{axes}d")

    def adapter(m: Any) -> Stage:
        if m.return_indices:
            raise Unsafe("it returns indices")
        window = m.kernel_size, m.stride, m.padding, m.dilation, m.ceil_mode
        return _Pool(function, axes, window, contiguous=True)

    return adapter


def _torchcvnn_average(module: Any) -> Stage:
    """It pools the real view in three dimensions, with a window of one part."""
    if type(module.m) is not torch.nn.AvgPool3d:
        raise Unsafe(f"its part is a {type(module.m).__name__}")
    m: Any = module.m
    window = (m.kernel_size[:2], m.stride[:2], m.padding[:2], m.ceil_mode, m.count_include_pad)
    return _Pool(pooling.avg_pool2d, 2, (*window, m.divisor_override), contiguous=True)


_COMPLEXTORCH = "complextorch.nn.modules.pooling."
_TORCHCOMPLEX = "torchcomplex.nn.modules.pooling."
_TORCHCVNN = "torchcvnn.nn.modules.pooling."
_AXES = (1, 2, 3)
_EACH_PART = refuse("it takes the largest of each part alone, where ours goes by the modulus")

ADAPTERS: dict[str, Adapter] = {
    "complexPyTorch.complexLayers.ComplexAvgPool2d": refuse("its own forward raises an error"),
    "complexPyTorch.complexLayers.ComplexMaxPool2d": _largest(2),
    **{f"{_COMPLEXTORCH}AvgPool{n}d": _average(n) for n in _AXES},
    **{f"{_COMPLEXTORCH}AdaptiveAvgPool{n}d": _adaptive(n) for n in _AXES},
    **{f"{_COMPLEXTORCH}MagMaxPool{n}d": _largest(n) for n in _AXES},
    **{f"{_TORCHCOMPLEX}AvgPool{n}d": _average(n, contiguous=True) for n in _AXES},
    **{f"{_TORCHCOMPLEX}AdaptiveAvgPool{n}d": _adaptive(n, contiguous=True) for n in _AXES},
    **{f"{_TORCHCOMPLEX}MaxPool{n}d": _EACH_PART for n in _AXES},
    _TORCHCVNN + "AvgPool2d": _torchcvnn_average,
    _TORCHCVNN + "AdaptiveAvgPool2d": _adaptive(2),
    _TORCHCVNN + "MaxPool2d": refuse("it reads the first sample's first channel for all others"),
}
