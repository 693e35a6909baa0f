"""The small kernels between the passes, which add up the bands' sums in a fixed order."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels.memory import load_block, store_parts, within
from cplx_kernels.gpu.kernels.norm import steps as s
from cplx_kernels.gpu.kernels.norm.tuples import (
    added,
    divided,
    load_each,
    repeated,
    store_each,
    summed,
)


# fmt: off
@triton.jit
def _parts_of_set(
    first: tl.tensor, leader: tl.tensor, owner: tl.tensor, group_size: tl.tensor, bands: tl.tensor,
    TERMS: tl.constexpr,
) -> tl.tuple:
    # fmt: on
    """TERMS of a set's pairs of a row of the sums and a channel, and their mask."""
    part = first + tl.arange(0, TERMS)
    mask = within(bands * group_size - first, TERMS)
    return owner * bands + part // group_size, leader + part % group_size, mask


@triton.jit
def _this_set(channels: tl.tensor, group_size: tl.tensor) -> tl.tuple:
    """Its number as a vector of one, a mask for that, its owner and its first channel."""
    number = tl.program_id(0).to(tl.int64)
    one = tl.arange(0, 1)
    return number + one, one == 0, number * group_size // channels, number * group_size % channels


# fmt: off
@Kernel
def norm_whitening(
    x: tl.tensor, sums: tl.tensor, moments: tl.tensor, table: tl.tensor,
    channels: tl.int64, pixels: tl.int64, x_channel: tl.int64, group_size: tl.int64,
    bands: tl.int64, count: tl.int64, eps: tl.float32, TERMS: tl.constexpr, KIND: tl.constexpr,
) -> None:
    # fmt: on
    """One set's whitening. Its moments are written if there are sums, and otherwise read."""
    number, live, owner, leader = _this_set(channels, group_size)
    if sums is None:
        found = s.load_moments(moments + 6 * number, live)
    else:
        totals = repeated(tl.zeros((TERMS,), tl.float64), 5)
        for first in range(0, bands * group_size, TERMS):
            row, index, mask = _parts_of_set(first, leader, owner, group_size, bands, TERMS)
            terms = load_each(sums + row * 5 * channels + index, channels, mask, 5)
            totals = added(totals, terms)
        x += owner * channels * pixels + leader * x_channel + tl.arange(0, 1)
        pivot = s.load_pivot(x, pixels // 2 * tl.where(x_channel == 1, channels, 1), live, KIND)
        found = s.moments_from(summed(totals, 0), pivot, count, KIND)
        s.store_moments(moments + 6 * number, found, live)
    store_each(table + 10 * number, 1, s.whitening_of(found, eps), live)


# fmt: off
@Kernel
def norm_slopes(
    sums: tl.tensor, averages: tl.tensor, weight: tl.tensor, table: tl.tensor,
    channels: tl.int64, group_size: tl.int64, bands: tl.int64, count: tl.int64,
    TERMS: tl.constexpr, KIND: tl.constexpr,
) -> None:
    # fmt: on
    """One set's slopes. g is the transposed weight times dz, so the channels' sums give them."""
    number, live, owner, leader = _this_set(channels, group_size)
    if averages is not None:
        found = load_each(averages + 6 * number, 1, live, 6)
    else:
        totals = repeated(tl.zeros((TERMS,), tl.float64), 6)
        for first in range(0, bands * group_size, TERMS):
            row, index, mask = _parts_of_set(first, leader, owner, group_size, bands, TERMS)
            t = load_each(sums + row * 8 * channels + index, channels, mask, 6)
            if weight is not None:
                w = load_each(weight + 4 * index, 1, mask, 4)
                left, right = s.transposed_times(w, t[2], t[4]), s.transposed_times(w, t[3], t[5])
                drift = s.transposed_times(w, t[0], t[1])
                t = drift[0], drift[1], left[0], right[0], left[1], right[1]
            totals = added(totals, t)
        found = divided(summed(totals, 0), count.to(tl.float64))
    whitening = load_each(table + 10 * number, 1, live, 5)
    store_each(table + 10 * number + 5, 1, s.slopes_of(found, whitening, KIND), live)


# fmt: off
@Kernel
def norm_parameters(
    sums: tl.tensor, dweight: tl.tensor, dbias: tl.tensor, dparameter: tl.tensor,
    channels: tl.int64, rows: tl.int64, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:
    # fmt: on
    """The gradients of a strip of channels' parameters, from sums of (rows, 8, channels)."""
    start = tl.program_id(0).to(tl.int64) * COLUMNS
    index = start + tl.arange(0, COLUMNS)[None, :]
    live = within(channels - start, COLUMNS)[None, :]
    COUNT: tl.constexpr = 6 if dparameter is None else 8
    totals = repeated(tl.zeros((ROWS, COLUMNS), tl.float32), COUNT)
    for first in range(0, rows, ROWS):
        pointers = sums + (first + tl.arange(0, ROWS).to(tl.int64))[:, None] * 8 * channels + index
        mask = within(rows - first, ROWS)[:, None] & live
        terms = ()  # type: tl.tuple
        for k in tl.static_range(COUNT):
            terms += (load_block(pointers + k * channels, mask)[0],)
        totals = added(totals, terms)
    t = summed(totals, 0)
    store_parts(dbias + index, t[0], t[1], live)
    store_each(dweight + 4 * index, 1, (t[2], t[3], t[4], t[5]), live)
    if dparameter is not None:
        store_parts(dparameter + index, t[6], t[7], live)
