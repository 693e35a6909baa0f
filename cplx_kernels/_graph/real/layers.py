"""Our ops and torch's complex convolutions, in ops that have a real form."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from cplx_kernels._graph.real.editing import joined, parted
from cplx_kernels._graph.real.recurrent import linear_recurrence
from cplx_kernels._ops.activation.definition import activate_along, along
from cplx_kernels._ops.conv.augmented import blocks
from cplx_kernels._ops.norm import definition as norm

aten = torch.ops.aten


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    window: Sequence[Sequence[int]],
    extra: Sequence[int],
    groups: int,
    transposed: bool,
) -> Tensor:
    """One real convolution of twice the channels. `extra` is as for our op."""
    if x.dim() < weight.dim():
        return convolve(x[None], weight, bias, window, extra, groups, transposed)[0]
    weight = blocks(weight, x.is_complex(), 0 if transposed else 1)
    bias = None if bias is None else joined(bias.to(weight.dtype.to_complex()), 0)
    x = joined(x, 1)
    if any(extra) and not transposed:
        x, extra = F.pad(x, [n for more in reversed(extra) for n in (0, more)]), [0] * len(extra)
    return parted(aten.convolution(x, weight, bias, *window, transposed, extra, groups), 1)


def _torch_convolution(
    transposed: bool,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    groups: int,
    **options: Any,
) -> Tensor:
    axes = weight.dim() - 2

    def each(name: str) -> list[int]:
        values = list(options.get(name, [0]))
        return values * (axes // len(values))

    if isinstance(options["padding"], str):
        same = options["padding"] == "same"
        totals = [
            same * d * (n - 1) for d, n in zip(each("dilation"), weight.shape[2:], strict=True)
        ]
        options.update(padding=[n // 2 for n in totals], output_padding=[n % 2 for n in totals])
    window = each("stride"), each("padding"), each("dilation")
    return convolve(input, weight, bias, window, each("output_padding"), groups, transposed)


#: These and `OURS` take their op's arguments by name.
CONVOLUTIONS: dict[Any, Callable[..., Any]] = {
    getattr(packet, overload): functools.partial(_torch_convolution, bool(kind))
    for axes in (1, 2, 3)
    for kind in ("", "_transpose")
    for packet in [getattr(aten, f"conv{kind}{axes}d")]
    for overload in packet.overloads()
}


def _convolution(
    x: Tensor, weight: Tensor, bias: Any, window: Sequence[int], extra: Sequence[int], **given: Any
) -> Tensor:
    axes = len(extra)
    steps = [window[i * axes : (i + 1) * axes] for i in range(3)]
    z = convolve(x, weight, bias, steps, extra, given["groups"], given["transposed"])
    return _activate(z, None, -axes - 1, **given)


def _activate(
    z: Tensor, bias: Any, dim: int, activation: str, constants: Any, parameter: Any, **_: Any
) -> Tensor:
    if activation != "modrelu" or bias is not None or not z.is_complex():
        return activate_along(z, bias, activation, constants, parameter, dim)
    # The definition rescales z for the sake of its derivatives, which takes three moduli.
    r = z.abs()
    shifted = (r + along(parameter.to(r.dtype), z, dim)).relu()
    return z / r.clamp(min=torch.finfo(r.dtype).tiny) * shifted


class _AtPrecision(TorchFunctionMode):
    """The norms' definition works in doubles on a CPU, which many runtimes lack."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        given = args, kwargs or {}
        args, kwargs = tree_map(lambda a: self.dtype if a is torch.float64 else a, given)
        return function(*args, **kwargs)


def _normalize(
    x: Tensor,
    moments: Any,
    weight: Any,
    bias: Any,
    groups: int,
    kind: str,
    eps: float,
    **given: Any,
) -> tuple[Tensor, Tensor]:
    plain = weight, bias, "identity", (), None, groups, kind, eps
    if moments is None or groups:
        with _AtPrecision(x.dtype.to_real()):
            z, measured = norm.normalize(x, moments, *plain)
        return _activate(z, None, 1, **given), measured.to(norm.wide_dtype(x.device))
    # With given moments each channel has an affine map, which three points fix. It is applied as a
    # convolution with a group for each channel, and `norms.py` folds that into the layer before it.
    channels, real = x.shape[1], x.dtype.to_real()
    centred = torch.cat([torch.zeros_like(moments[:, :1]), moments[:, 1:]], 1)
    one = torch.ones_like(moments[:, 0, 0])
    points = torch.stack([one + 0j, one * 1j, -torch.complex(moments[:, 0, 0], moments[:, 0, 1])])
    images = norm.normalize(points, centred, weight, None, *plain[2:])[0]
    shift = joined(images[2] if bias is None else images[2] + bias, 0).to(real)
    rows = joined(x if 3 <= x.dim() <= 5 else x.reshape(x.shape[0], channels, -1), 1)
    ones, zeros = [1] * (rows.dim() - 2), [0] * (rows.dim() - 2)
    matrices = joined(images[:2].mT, 0).reshape(2 * channels, 2, *ones).to(real)
    y = aten.convolution(rows, matrices, shift, ones, zeros, ones, False, zeros, channels)
    return _activate(parted(y, 1).reshape(x.shape), None, 1, **given), moments.clone()


def _linear(x: Tensor, weight: Tensor, bias: Any, **given: Any) -> Tensor:
    dtype = x.dtype.to_complex()
    z = F.linear(x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype))
    return _activate(z, None, -1, **given)


#: By the op's name. The others are traced through their definitions.
OURS: dict[str, Callable[..., Any]] = {
    "activate": _activate,
    "convolution": _convolution,
    "linear": _linear,
    "linear_recurrence": lambda build, **given: linear_recurrence(**given),
    "normalize": _normalize,
}
