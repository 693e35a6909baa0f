"""Pooling layers. On CUDA ours are made of torch's ops, and need no kernels."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.stages.stage import Adapter, Computed, OnCuda, Stage, sample
from cplx_kernels._ops.pool import functions as pooling

#: Below this, the extra calls of our pools cost more than they save.
_LEAST_ELEMENTS = 2**14


def pool(
    function: Callable[..., Tensor],
    axes: int,
    arguments: tuple[Any, ...],
    contiguous: bool,
    on_cuda: OnCuda = "never",
) -> Stage:
    """The first of the function's further arguments is the window, or the output's size."""
    sizes = [arguments[0]] * axes if isinstance(arguments[0], int) else arguments[0]
    return Computed(
        lambda x, _: function(x, *arguments),
        # Room for a few windows, and for one that is dilated, but for no more.
        lambda: sample(2, 3, *[min(3 * (size or 1) + 2, (size or 1) + 16) for size in sizes]),
        lambda x: x.dim() == axes + 2 and x.numel() >= _LEAST_ELEMENTS,
        contiguous=contiguous,
        on_cuda=on_cuda,
    )


def average(axes: int, *, contiguous: bool = False) -> Adapter:
    function = getattr(pooling, f"avg_pool{axes}d")

    def adapter(m: Any) -> Stage:
        window = m.kernel_size, m.stride, m.padding, m.ceil_mode, m.count_include_pad
        return pool(
            function, axes, (*window, m.divisor_override) if axes > 1 else window, contiguous
        )

    return adapter


def adaptive(axes: int, *, contiguous: bool = False) -> Adapter:
    function = getattr(pooling, f"adaptive_avg_pool{axes}d")
    return lambda m: pool(function, axes, (m.output_size,), contiguous)


def largest(function: Callable[..., Tensor], axes: int, on_cuda: OnCuda = "never") -> Adapter:
    def adapter(m: Any) -> Stage:
        if m.return_indices:
            raise Unsafe("it returns indices")
        window = m.kernel_size, m.stride, m.padding, m.dilation, m.ceil_mode
        return pool(function, axes, window, True, on_cuda)

    return adapter
