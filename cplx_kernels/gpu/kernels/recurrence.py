"""The linear recurrence: a parallel scan within each block of steps, and a carry between blocks."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels.memory import load_block, store_block, within


@triton.jit
def _advance(a_re: tl.tensor, a_im: tl.tensor, h_re: tl.tensor, h_im: tl.tensor) -> tl.tuple:
    """a h. Here a may be a product of many factors that has overflowed, so 0 must stay 0."""
    zero = (h_re == 0) & (h_im == 0)
    re, im = a_re * h_re - a_im * h_im, a_re * h_im + a_im * h_re
    return tl.where(zero, 0.0, re), tl.where(zero, 0.0, im)


# fmt: off
@triton.jit
def _compose(
    a_re: tl.tensor, a_im: tl.tensor, x_re: tl.tensor, x_im: tl.tensor,
    b_re: tl.tensor, b_im: tl.tensor, y_re: tl.tensor, y_im: tl.tensor,
) -> tl.tuple:
    # fmt: on
    """The step h -> a h + x, and then h -> b h + y, as one step."""
    c_re, c_im = _advance(a_re, a_im, b_re, b_im)
    re, im = _advance(b_re, b_im, x_re, x_im)
    return c_re, c_im, re + y_re, im + y_im


# fmt: off
@Kernel
def recurrence_scan(
    a: tl.tensor, a_group: tl.int64, a_step: tl.int64, a_channel: tl.int64,
    x: tl.tensor, x_group: tl.int64, x_step: tl.int64, x_channel: tl.int64,
    initial: tl.tensor, initial_group: tl.int64, initial_step: tl.int64, initial_channel: tl.int64,
    h: tl.tensor, steps: tl.int64, channels: tl.int64,
    REVERSE: tl.constexpr, STEPS: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:
    # fmt: on
    """A strip of one group's channels, through all steps. h is contiguous."""
    program, across = tl.program_id(0).to(tl.int64), tl.cdiv(channels, CHANNELS)
    group, first_channel = program // across, program % across * CHANNELS
    index = (first_channel + tl.arange(0, CHANNELS))[None, :]
    live = within(channels - first_channel, CHANNELS)[None, :]
    state_re = tl.zeros((1, CHANNELS), tl.float32)
    state_im = state_re
    if initial is not None:
        starts = initial + group * initial_group + index * initial_channel
        state_re, state_im = load_block(starts, live)
    is_last = (tl.arange(0, STEPS) == STEPS - 1)[:, None]
    for first in range(0, steps, STEPS):
        t = (first + tl.arange(0, STEPS).to(tl.int64))[:, None]
        if REVERSE:
            t = steps - 1 - t
        mask = within(steps - first, STEPS)[:, None] & live
        a_re, a_im = load_block(a + group * a_group + t * a_step + index * a_channel, mask)
        x_re, x_im = load_block(x + group * x_group + t * x_step + index * x_channel, mask)
        a_re, a_im, x_re, x_im = tl.associative_scan((a_re, a_im, x_re, x_im), 0, _compose)
        re, im = _advance(a_re, a_im, state_re, state_im)
        re, im = re + x_re, im + x_im
        store_block(h + (group * steps + t) * channels + index, re, im, mask)
        state_re = tl.sum(tl.where(is_last, re, 0.0), 0, keep_dims=True)
        state_im = tl.sum(tl.where(is_last, im, 0.0), 0, keep_dims=True)
