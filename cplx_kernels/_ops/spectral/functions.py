"""The spectral convolution."""

from collections.abc import Sequence

from torch import Tensor

from cplx_kernels._ops.product.functions import modewise_linear
from cplx_kernels._ops.spectral.checks import check_input
from cplx_kernels._ops.spectral.modes import Axis, analyse, cut, synthesise
from cplx_kernels._runtime.checks import widened_under_autocast
from cplx_kernels._runtime.layouts import dense
from cplx_kernels._runtime.tracing import traced_whole


@traced_whole
def spectral_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    real: bool,
    output_size: Sequence[int] | None,
    precision: str | None,
) -> Tensor:
    """See `ck.nn.SpectralConv2d`."""
    check_input(x, weight, real, output_size)
    x, count = dense(widened_under_autocast(x)), weight.dim() - 2
    sources, targets = [], []
    for dim in range(-count, 0):
        length, held, halved = x.shape[dim], weight.shape[dim], real and dim == -1
        new_length = length if output_size is None else output_size[dim]
        shorter = length if length <= new_length else new_length
        if halved:
            low, high = _least(held, shorter // 2 + 1), 0
        else:
            low, high = _least(held // 2, (shorter + 1) // 2), _least(held // 2, shorter // 2)
        sources.append(Axis(dim, length, _ends(low, high, length), halved))
        targets.append(Axis(dim, new_length, _ends(low, high, new_length), halved))
        weight = weight if low + high == held else cut(weight, dim, _ends(low, high, held))
    batch = x if x.dim() == weight.dim() else x.unsqueeze(0)
    mixed = modewise_linear(analyse(batch, sources, "forward"), weight, precision=precision)
    y = synthesise(mixed, targets, "forward")
    y = y if bias is None else y + bias.view([-1] + [1] * count)
    return y if x.dim() == weight.dim() else y.squeeze(0)


def _least(a: int, b: int) -> int:
    return a if a <= b else b  # Unlike `min`, this keeps the number of modes static when compiled.


def _ends(low: int, high: int, size: int) -> list[tuple[int, int]]:
    return [(0, low), (size - high, size)] if high else [(0, low)]
