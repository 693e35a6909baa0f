"""A complex convolution as real ones of the device's own library, such as cuDNN.

A channels-last complex image is already a real one with twice the channels, and each complex weight
becomes the 2x2 block of Eq. 11. That is one real convolution, which does four products. Off the
CPU, wide layers take three convolutions of the parts instead, and so do depthwise ones.

The tensors have the names of csrc/cpu/conv/api.h: a convolution takes the wide image to the narrow
one, a transposed convolution does the opposite, and the two images give the weight's gradient.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels._ops.conv import vendor
from cplx_kernels._ops.conv.vendor import Contraction, real_sums
from cplx_kernels._ops.product.functions import matmul
from cplx_kernels._runtime.transformable import is_transformed
from cplx_kernels._runtime.trust import Function, Random, checked

#: The operands of each result.
_OPERANDS = {
    "wide": ("narrow", "weight"),
    "weight": ("wide", "narrow"),
    "narrow": ("wide", "weight"),
}
#: Operations for each byte of the images, from which arithmetic bounds a layer. It is about twice
#: what a card can do in TF32, since the parts take more passes over memory than the blocks.
_INTENSE = 256
#: The elements of patches that are written out at a time.
_PANEL = 2**24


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


def _example(a: Tensor, b: Tensor, call: Contraction) -> tuple[Any, ...]:
    axes = len(call.size)
    stride, dilation = (2 if max(each) > 1 else 1 for each in (call.stride, call.dilation))
    groups = 16 if call.depthwise else 2 if call.groups > 1 else 1
    shapes = {
        "wide": (2, 16, *[4 * stride + 2 * dilation - 1] * axes),
        "weight": (32, 16 // groups, *[3] * axes),
        "narrow": (2, 32, *[5] * axes),
    }
    operands = []
    for role, given in zip(_OPERANDS[call.result], (a, b), strict=True):
        dtype = torch.complex64 if given.is_complex() else torch.float32
        like = Random(shapes[role], dtype, requires_grad=call.tf32 is None)
        operands.append(like._replace(channels_last=True) if given.stride(1) == 1 else like)
    window: Any = [(n,) * axes for n in (stride, 1, dilation, 0)]
    small: Any = call.result, shapes[call.result][2:], *window, groups, call.depthwise, call.tf32
    return *operands, Contraction(*small)


def _parts(operand: Tensor, call: Contraction) -> list[Tensor]:
    """Dense copies. Torch's depthwise kernels, which never round to TF32, take channels first."""
    layout = torch.contiguous_format if call.depthwise else torch.preserve_format
    if not operand.is_complex():
        return [operand.contiguous() if call.depthwise else operand]
    return [part.clone(memory_format=layout) for part in (operand.real, operand.imag)]


def _four_products(a: Tensor, b: Tensor, call: Contraction) -> Tensor:
    """A real operand leaves two."""
    seconds = _parts(b, call)
    sums = [real_sums(first, second, call) for first in _parts(a, call) for second in seconds]
    return torch.complex(*(sums if len(sums) == 2 else (sums[0] - sums[3], sums[1] + sums[2])))


@checked("the convolution by parts", _example, _four_products)
def _by_parts(a: Tensor, b: Tensor, call: Contraction) -> Tensor:
    """Gauss's three products, as in torch's complex layer."""
    if not (a.is_complex() and b.is_complex()):
        return _four_products(a, b, call)
    (a_re, a_im), (b_re, b_im) = _parts(a, call), _parts(b, call)
    re, im = real_sums(a_re, b_re, call), real_sums(a_im, b_im, call)
    return torch.complex(re - im, real_sums(a_re + a_im, b_re + b_im, call) - re - im)


@checked("the convolution by blocks", _example, _four_products)
def _by_blocks(a: Tensor, b: Tensor, call: Contraction) -> Tensor:
    if call.result != "weight":
        weight = blocks(b, a.is_complex(), 1 if call.result == "narrow" else 0)
        return as_complex(real_sums(as_real(a), weight, call))
    sums = real_sums(as_real(a), as_real(b), call)
    sums = sums.unflatten(1, (-1, 1 + a.is_complex())).unflatten(0, (-1, 1 + b.is_complex()))
    re, im = sums[:, 0, :, 0], sums[:, -1, :, 0] if b.is_complex() else sums[:, 0, :, -1]
    if a.is_complex() and b.is_complex():
        re, im = re - sums[:, 1, :, 1], im + sums[:, 0, :, 1]
    return torch.complex(re, im)


@checked("the weight's gradient by patches", _example)
def _by_patches(wide: Tensor, narrow: Tensor, call: Contraction) -> Tensor:
    """The weight as our own product, since torch has no way to keep TF32 out of cuDNN's."""
    axes, groups = len(call.size), call.groups
    patches = F.pad(wide, [n for n in reversed(call.padding) for _ in range(2)])
    for i, step in enumerate(call.dilation):
        reach = step * (call.size[i] - 1) + 1
        patches = patches.unfold(2 + i, reach, call.stride[i])[..., ::step]
    samples, rows = (max(1, _PANEL // part.numel()) for part in (patches[0], patches[0, :, 0]))
    total = torch.zeros((), device=wide.device)
    for some, theirs in zip(patches.split(samples), narrow.split(samples), strict=True):
        for x, y in zip(some.split(rows, 2), theirs.split(rows, 2), strict=True):
            # Each becomes (groups, samples and pixels, channels and taps).
            x, y = (
                each.unflatten(1, (groups, -1)).movedim((1, 2), (0, 2 + axes)) for each in (x, y)
            )
            x, y = (each.flatten(1, 1 + axes).flatten(2) for each in (x, y))
            total = total + matmul(y.mT, x, precision="highest")
    return total.reshape(narrow.shape[1], -1, *call.size)


def _on_card(tensor: Tensor) -> bool:
    return not tensor.is_cpu


def _sums(a: Tensor, b: Tensor, call: Contraction, precision: str | None) -> Tensor:
    """Chooses the form and its arithmetic."""
    if not _on_card(a):
        return _by_blocks(a, b, call)
    if len(call.size) == 1:  # Torch would copy a 1-d image back to channels first.
        size, stride, padding, dilation, excess = call[1:6]
        window = (1, *size), (1, *stride), (0, *padding), (1, *dilation), (0, *excess)
        planar = Contraction(call.result, *window, call.groups, False, None)
        return _sums(a.unsqueeze(2), b.unsqueeze(2), planar, precision).squeeze(2)

    if call.result == "weight":
        inputs, outputs, taps = a.shape[1] // call.groups, b.shape[1] // call.groups, call.size
    else:
        inputs, outputs, taps = b.shape[1], b.shape[0] // call.groups, b.shape[2:]
    if inputs == 1 and call.groups > 1:
        call = call._replace(depthwise=True)
    form: Function = _by_parts if call.depthwise else _by_blocks
    moved = inputs * math.prod(call.stride) + outputs
    if a.is_complex() and b.is_complex() and inputs * outputs * math.prod(taps) >= _INTENSE * moved:
        form = _by_parts

    recorded = torch.compiler.is_compiling() or is_transformed()
    recorded = recorded or (torch.is_grad_enabled() and (a.requires_grad or b.requires_grad))
    if precision is not None and not recorded:
        call = call._replace(tf32=precision != "highest")
    native = call.depthwise and (call.result != "wide" or not recorded)
    if precision == "highest" and not native and vendor.may_round(a):
        if recorded:  # Whatever torch derives from these ops follows its setting.
            a, b = (each.to(torch.promote_types(each.dtype, torch.double)) for each in (a, b))
            return form(a, b, call).to(torch.complex64)
        form = _by_patches if call.result == "weight" else form
    return form(a, b, call)


def contract(
    result: str,
    a: Tensor,
    b: Tensor,
    size: Sequence[int],
    window: Sequence[int],
    groups: int,
    precision: str | None,
) -> Tensor:
    """The sums of the op `_convolution`, with that op's arguments, in either memory format."""
    axes, ones, zeros = len(size), (1,) * len(size), (0,) * len(size)
    stride, padding, dilation = (tuple(window[i * axes : (i + 1) * axes]) for i in range(3))
    wide, taps, narrow = {
        "wide": (size, b.shape[2:], a.shape[2:]),
        "weight": (a.shape[2:], size, b.shape[2:]),
        "narrow": (a.shape[2:], b.shape[2:], size),
    }[result]
    excess = tuple(
        wide[i] + 2 * padding[i] - (narrow[i] - 1) * stride[i] - dilation[i] * (taps[i] - 1) - 1
        for i in range(axes)
    )
    # With channels last, oneDNN's kernels for one tap and a stride corrupt memory. So the pixels
    # that such a layer reads are picked out by hand.
    picked = max(taps) == 1 and max(stride) > 1
    steps, stride = (stride, ones) if picked else (ones, stride)
    # Torch pads both ends alike, and takes any excess under a stride; the rest is done by hand.
    by_hand = [n for i in reversed(range(axes)) for n in (padding[i], padding[i] - excess[i])]
    if picked or not all(0 <= excess[i] < stride[i] for i in range(axes)):
        wide = [(wide[i] + 2 * padding[i] - excess[i] - 1) // steps[i] + 1 for i in range(axes)]
        padding = excess = zeros
    else:
        by_hand = []
    if result != "wide" and by_hand:
        a = _padded(a, by_hand)[tuple(slice(None, None, step) for step in (1, 1, *steps))]
    size = wide if result == "wide" else size
    call = Contraction(result, tuple(size), stride, padding, dilation, excess, groups, False, None)
    autocast = torch.amp.is_autocast_available(a.device.type)
    with torch.autocast(a.device.type, enabled=False) if autocast else nullcontext():
        y = _sums(a, b, call, precision)
    if result != "wide" or not by_hand:
        return y
    return _padded(_spread(y, steps), [-n for n in by_hand])


def _spread(y: Tensor, steps: Sequence[int]) -> Tensor:
    """With zeros between the pixels, so that they lie `steps` apart."""
    for axis, step in enumerate(steps, 2):
        if step > 1:
            zeros = [torch.zeros_like(y)] * (step - 1)
            y = torch.stack([y, *zeros], axis + 1).flatten(axis, axis + 1)
            y = y.narrow(axis, 0, y.shape[axis] - step + 1)
    return y


def _padded(x: Tensor, amounts: list[int]) -> Tensor:
    """`F.pad`, but that it adds before it crops, and so may crop more than x had."""
    if any(n > 0 for n in amounts):
        x = F.pad(x, [max(n, 0) for n in amounts])
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        x = x.narrow(-axis, max(-before, 0), x.shape[-axis] + min(before, 0) + min(after, 0))
    return x
