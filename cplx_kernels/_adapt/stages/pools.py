"""Pooling layers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.stage import Adapter, Stage, sample
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.pool import functions as pooling

#: Below this, the extra calls of our pools cost more than they save.
_LEAST_ELEMENTS = 2**14


@dataclass
class Pool(Stage):
    function: Callable[..., Tensor]
    axes: int
    #: The function's arguments after the input. The first is the window, or the output's size.
    arguments: tuple[Any, ...]
    contiguous: bool = False

    def probes(self) -> Probes:
        window = self.arguments[0]
        sizes = [window] * self.axes if isinstance(window, int) else window
        return [(sample(2, 3, *[3 * (size or 1) + 2 for size in sizes]),)]

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and x.dim() == self.axes + 2 and x.numel() >= _LEAST_ELEMENTS

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        return self.function(x, *self.arguments)


def average(axes: int, *, contiguous: bool = False) -> Adapter:
    function = getattr(pooling, f"avg_pool{axes}d")

    def adapter(m: Any) -> Stage:
        window = m.kernel_size, m.stride, m.padding, m.ceil_mode, m.count_include_pad
        return Pool(
            function, axes, (*window, m.divisor_override) if axes > 1 else window, contiguous
        )

    return adapter


def adaptive(axes: int, *, contiguous: bool = False) -> Adapter:
    function = getattr(pooling, f"adaptive_avg_pool{axes}d")
    return lambda m: Pool(function, axes, (m.output_size,), contiguous)


def largest(axes: int) -> Adapter:
    function = getattr(pooling, f"max_pool{axes}d")

    def adapter(m: Any) -> Stage:
        if m.return_indices:
            raise Unsafe("it returns indices")
        window = m.kernel_size, m.stride, m.padding, m.dilation, m.ceil_mode
        return Pool(function, axes, window, contiguous=True)

    return adapter
