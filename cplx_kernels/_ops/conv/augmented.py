"""A complex convolution as one real one of the device's own library, such as cuDNN.

A channels-last complex image is already a real one with twice the channels, and each complex weight
becomes the 2x2 block of Eq. 11. A real image needs only half of the block.

The tensors have the names of csrc/cpu/conv/api.h: a convolution takes the wide image to the narrow
one, a transposed convolution does the opposite, and the two images give the weight's gradient.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor

aten = torch.ops.aten


def as_real(image: Tensor) -> Tensor:
    if not image.is_complex():
        return image
    return torch.view_as_real(image.resolve_conj().movedim(1, -1)).flatten(-2).movedim(-1, 1)


def as_complex(image: Tensor) -> Tensor:
    pairs = image.movedim(1, -1).contiguous().unflatten(-1, (-1, 2))
    return torch.view_as_complex(pairs).movedim(-1, 1)


def blocks(weight: Tensor, complex_source: bool, source_axis: int) -> Tensor:
    """The real weight, in which each channel is followed by its imaginary part."""
    re, im = weight.real, weight.imag if weight.is_complex() else torch.zeros_like(weight)
    target_axis = 1 - source_axis

    def interleave(first: Tensor, second: Tensor, axis: int) -> Tensor:
        return torch.stack([first, second], axis + 1).flatten(axis, axis + 1)

    from_re = interleave(re, im, target_axis)
    if not complex_source:
        return from_re
    return interleave(from_re, interleave(-im, re, target_axis), source_axis)


@contextmanager
def _arithmetic(device: torch.device, precision: str | None) -> Iterator[None]:
    """No autocast, and on CUDA TF32 just where the precision allows it."""
    with ExitStack() as stack:
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda" and precision and not torch.compiler.is_compiling():
            settings = torch.backends.cudnn.conv  # type: ignore[attr-defined]
            stack.callback(setattr, settings, "fp32_precision", settings.fp32_precision)
            settings.fp32_precision = "ieee" if precision == "highest" else "tf32"
        yield


def contract(
    result: str,
    a: Tensor,
    b: Tensor,
    size: Sequence[int],
    window: Sequence[int],
    groups: int,
    precision: str | None,
) -> Tensor:
    """The sums of the op `_convolution`, with that op's arguments. An image has channels last."""
    axes = len(size)
    stride, padding, dilation = (list(window[i * axes : (i + 1) * axes]) for i in range(3))
    wide, taps, narrow = {
        "wide": (size, b.shape[2:], a.shape[2:]),
        "weight": (a.shape[2:], size, b.shape[2:]),
        "narrow": (a.shape[2:], b.shape[2:], size),
    }[result]
    # What the wide image has beyond the last window. Torch pads both ends alike, and takes any
    # excess under a stride; other cases are padded or cropped by hand.
    excess = [
        wide[i] + 2 * padding[i] - (narrow[i] - 1) * stride[i] - dilation[i] * (taps[i] - 1) - 1
        for i in range(axes)
    ]
    by_hand = []
    if not all(0 <= excess[i] < stride[i] for i in range(axes)):
        by_hand = [n for i in reversed(range(axes)) for n in (padding[i], padding[i] - excess[i])]
        padding = excess = [0] * axes

    with _arithmetic(a.device, precision):
        x = as_real(a)
        if result == "wide":
            weight = blocks(b, a.is_complex(), 0)
            y = torch.convolution(x, weight, None, stride, padding, dilation, True, excess, groups)
            return as_complex(_cropped(y, by_hand) if by_hand else y)
        x = _padded(x, by_hand) if by_hand else x
        rest = stride, padding, dilation, False, [0] * axes, groups
        if result == "narrow":
            return as_complex(torch.convolution(x, blocks(b, a.is_complex(), 1), None, *rest))
        y = as_real(b)
        shape = x.new_empty(()).expand(y.shape[1], x.shape[1] // groups, *size)
        sums = aten.convolution_backward(y, x, shape, None, *rest, (False, True, False))[1]
    sums = sums.unflatten(1, (-1, 1 + a.is_complex())).unflatten(0, (-1, 1 + b.is_complex()))
    re, im = sums[:, 0, :, 0], sums[:, -1, :, 0] if b.is_complex() else sums[:, 0, :, -1]
    if a.is_complex() and b.is_complex():
        re, im = re - sums[:, 1, :, 1], im + sums[:, 0, :, 1]
    return torch.complex(re, im)


def _padded(x: Tensor, amounts: list[int]) -> Tensor:
    """`F.pad`, but that it adds before it crops, and so may crop more than x had."""
    return F.pad(F.pad(x, [max(n, 0) for n in amounts]), [min(n, 0) for n in amounts])


def _cropped(y: Tensor, amounts: list[int]) -> Tensor:
    return _padded(y, [-n for n in amounts])
