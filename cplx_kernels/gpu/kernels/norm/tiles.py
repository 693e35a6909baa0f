"""The passes of a batch norm or a group norm over the elements.

A program takes a strip of CHANNELS channels through a band of `span` steps, each of PIXELS pixels
of one sample. An *owner* has sets of its own: each sample in a group norm, and the batch in a batch
norm. It has `steps` steps. Sums are (owners * bands, terms, channels), and the table of sets is
(sets, 10): the whitening, then the slopes. Neighbouring threads run along a tile's last axis, so
PIXEL_AXIS is 1 with channels first.
"""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels.memory import load_block, store_block, within
from cplx_kernels.gpu.kernels.norm import steps as s
from cplx_kernels.gpu.kernels.norm.tuples import (
    added,
    load_each,
    narrowed,
    repeated,
    store_each,
    summed,
)


# fmt: off
@triton.jit
def _strip(
    channels: tl.tensor, group_size: tl.tensor, steps: tl.tensor, span: tl.tensor,
    CHANNELS: tl.constexpr, PIXEL_AXIS: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    """This program's channels, their mask and sets; its row of the sums; and its steps."""
    across, bands = tl.cdiv(channels, CHANNELS), tl.cdiv(steps, span)
    program = tl.program_id(0).to(tl.int64)
    row, first = program // across, program % across * CHANNELS
    owner, start = row // bands, row % bands * span
    index = tl.expand_dims(first + tl.arange(0, CHANNELS), PIXEL_AXIS)
    mask = tl.expand_dims(within(channels - first, CHANNELS), PIXEL_AXIS)
    sets = (owner * channels + index) // group_size
    end = tl.minimum(start + span, steps)
    return index, mask, sets, row, owner * steps + start, owner * steps + end


# fmt: off
@triton.jit
def _tile(
    step: tl.tensor, index: tl.tensor, index_mask: tl.tensor, channels: tl.tensor,
    pixels: tl.tensor, PIXELS: tl.constexpr, PIXEL_AXIS: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    """The offsets and the mask of one step."""
    along = tl.cdiv(pixels, PIXELS)
    first = step % along * PIXELS
    pixel = tl.expand_dims(first + tl.arange(0, PIXELS), 1 - PIXEL_AXIS)
    mask = tl.expand_dims(within(pixels - first, PIXELS), 1 - PIXEL_AXIS) & index_mask
    inside = index * pixels + pixel if PIXEL_AXIS else pixel * channels + index
    return step // along * channels * pixels + inside, mask


# fmt: off
@Kernel
def norm_measure(
    x: tl.tensor, sums: tl.tensor,
    channels: tl.int64, pixels: tl.int64, group_size: tl.int64, steps: tl.int64, span: tl.int64,
    CHANNELS: tl.constexpr, PIXELS: tl.constexpr, PIXEL_AXIS: tl.constexpr, KIND: tl.constexpr,
) -> None:
    # fmt: on
    index, live, _, row, start, end = _strip(
        channels, group_size, steps, span, CHANNELS, PIXEL_AXIS
    )
    leader = index // group_size * group_size * (pixels if PIXEL_AXIS else 1)
    apart = pixels // 2 * (1 if PIXEL_AXIS else channels)
    pivot = s.load_pivot(x + start // steps * channels * pixels + leader, apart, live, KIND)
    shape: tl.constexpr = (CHANNELS, PIXELS) if PIXEL_AXIS else (PIXELS, CHANNELS)
    totals = repeated(tl.zeros(shape, tl.float64), 5)
    for step in range(start, end):
        offsets, mask = _tile(step, index, live, channels, pixels, PIXELS, PIXEL_AXIS)
        totals = added(totals, s.moment_terms(load_block(x + offsets, mask), pivot, mask))
    store_each(sums + row * 5 * channels + index, channels, summed(totals, PIXEL_AXIS), live)


# fmt: off
@Kernel
def norm_apply(
    x: tl.tensor, y: tl.tensor, table: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    parameter: tl.tensor, parameter_step: tl.int64, c0: tl.float32, c1: tl.float32,
    channels: tl.int64, pixels: tl.int64, group_size: tl.int64, steps: tl.int64, span: tl.int64,
    CHANNELS: tl.constexpr, PIXELS: tl.constexpr, PIXEL_AXIS: tl.constexpr,
    ACTIVATION: tl.constexpr,
) -> None:
    # fmt: on
    index, live, sets, _, start, end = _strip(
        channels, group_size, steps, span, CHANNELS, PIXEL_AXIS
    )
    whitening = load_each(table + 10 * sets, 1, live, 5)
    channel = s.load_channels(index, live, weight, bias, parameter, parameter_step, c0, c1)
    for step in range(start, end):
        offsets, mask = _tile(step, index, live, channels, pixels, PIXELS, PIXEL_AXIS)
        standard = s.standardize(load_block(x + offsets, mask), whitening, mask)
        re, im = ACTIVATION(s.affine(standard, channel), channel[2])
        store_block(y + offsets, re, im, mask)


# fmt: off
@Kernel
def norm_pull_back(
    x: tl.tensor, grad: tl.tensor, dx: tl.tensor, sums: tl.tensor, table: tl.tensor,
    weight: tl.tensor, bias: tl.tensor,
    parameter: tl.tensor, parameter_step: tl.int64, c0: tl.float32, c1: tl.float32,
    channels: tl.int64, pixels: tl.int64, group_size: tl.int64, steps: tl.int64, span: tl.int64,
    CHANNELS: tl.constexpr, PIXELS: tl.constexpr, PIXEL_AXIS: tl.constexpr,
    SAVED: tl.constexpr, DERIVATIVE: tl.constexpr,
) -> None:
    # fmt: on
    """Without dx, write the channels' sums. With it, and with the slopes in the table, write dx."""
    index, live, sets, row, start, end = _strip(
        channels, group_size, steps, span, CHANNELS, PIXEL_AXIS
    )
    whitening = load_each(table + 10 * sets, 1, live, 5)
    channel = s.load_channels(index, live, weight, bias, parameter, parameter_step, c0, c1)
    LEARNS: tl.constexpr = parameter is not None
    if dx is None:
        shape: tl.constexpr = (CHANNELS, PIXELS) if PIXEL_AXIS else (PIXELS, CHANNELS)
        totals = repeated(tl.zeros(shape, tl.float32), 8 if LEARNS else 6)
    else:
        w, slopes = narrowed(whitening), narrowed(load_each(table + 10 * sets + 5, 1, live, 5))
    for step in range(start, end):
        offsets, mask = _tile(step, index, live, channels, pixels, PIXELS, PIXEL_AXIS)
        standard = s.standardize(load_block(x + offsets, mask), whitening, mask)
        incoming = load_block(grad + offsets, mask)
        g, terms = s.through_channels(incoming, standard, channel, mask, LEARNS, SAVED, DERIVATIVE)
        if dx is None:
            totals = added(totals, terms)
        else:
            re, im = s.input_gradient(g, standard, w, slopes)
            store_block(dx + offsets, re, im, mask)
    if dx is None:
        store_each(sums + row * 8 * channels + index, channels, summed(totals, PIXEL_AXIS), live)
