"""Norms with one pixel, such as layer norm: each set is a row, and one program does all of it.

x is (samples, groups, length). A program takes one group of ROWS samples at a time. It reads their
rows twice, COLUMNS at a time, and the second time finds them in the cache.
"""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels.memory import load_block, store_block, within
from cplx_kernels.gpu.kernels.norm import steps as s
from cplx_kernels.gpu.kernels.norm.tuples import (
    added,
    divided,
    load_each,
    narrowed,
    repeated,
    store_each,
    summed,
)


# fmt: off
@triton.jit
def _rows(
    first: tl.tensor, samples: tl.tensor, groups: tl.tensor, group: tl.tensor, ROWS: tl.constexpr
) -> tl.tuple:
    # fmt: on
    sets = (first + tl.arange(0, ROWS))[:, None] * groups + group
    return sets, within(samples - first, ROWS)[:, None]


@triton.jit
def _columns(first: tl.tensor, length: tl.tensor, COLUMNS: tl.constexpr) -> tl.tuple:
    columns = first + tl.arange(0, COLUMNS).to(tl.int64)
    return columns[None, :], within(length - first, COLUMNS)[None, :]


# fmt: off
@Kernel
def norm_rows(
    x: tl.tensor, y: tl.tensor, moments: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    parameter: tl.tensor, parameter_step: tl.int64, c0: tl.float32, c1: tl.float32,
    samples: tl.int64, groups: tl.int64, length: tl.int64, eps: tl.float32,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, KIND: tl.constexpr, MEASURE: tl.constexpr,
    ACTIVATION: tl.constexpr,
) -> None:
    # fmt: on
    program = tl.program_id(0).to(tl.int64)
    group = program % groups
    sets, rows = _rows(program // groups * ROWS, samples, groups, group, ROWS)
    if MEASURE:
        pivot = s.load_pivot(x + sets * length, length // 2, rows, KIND)
        totals = repeated(tl.zeros((ROWS, COLUMNS), tl.float64), 5)
        for first in range(0, length, COLUMNS):
            columns, live = _columns(first, length, COLUMNS)
            values = load_block(x + sets * length + columns, rows & live)
            totals = added(totals, s.moment_terms(values, pivot, rows & live))
        found = s.moments_from(summed(totals, 1), pivot, length, KIND)
        s.store_moments(moments + 6 * sets, found, rows)
    else:
        found = s.load_moments(moments + 6 * sets, rows)
    if y is not None:
        whitening = s.whitening_of(found, eps)
        for first in range(0, length, COLUMNS):
            columns, live = _columns(first, length, COLUMNS)
            offsets, mask = sets * length + columns, rows & live
            index = group * length + columns
            channel = s.load_channels(index, live, weight, bias, parameter, parameter_step, c0, c1)
            standard = s.standardize(load_block(x + offsets, mask), whitening, mask)
            re, im = ACTIVATION(s.affine(standard, channel), channel[2])
            store_block(y + offsets, re, im, mask)


# fmt: off
@Kernel
def norm_rows_backward(
    x: tl.tensor, grad: tl.tensor, dx: tl.tensor, sums: tl.tensor, moments: tl.tensor,
    averages: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    parameter: tl.tensor, parameter_step: tl.int64, c0: tl.float32, c1: tl.float32,
    samples: tl.int64, groups: tl.int64, length: tl.int64, span: tl.int64, eps: tl.float32,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, KIND: tl.constexpr,
    SAVED: tl.constexpr, DERIVATIVE: tl.constexpr,
) -> None:
    # fmt: on
    """A band of `span` samples. The channels' sums, (bands, 8, channels), grow in memory."""
    program, channels = tl.program_id(0).to(tl.int64), groups * length
    group, start = program % groups, program // groups * span
    sums += program // groups * 8 * channels
    LEARNS: tl.constexpr = parameter is not None
    for sample in range(start, tl.minimum(start + span, samples), ROWS):
        sets, rows = _rows(sample, samples, groups, group, ROWS)
        whitening = s.whitening_of(s.load_moments(moments + 6 * sets, rows), eps)
        totals = repeated(tl.zeros((ROWS, COLUMNS), tl.float32), 6)
        for first in range(0, length, COLUMNS):
            columns, live = _columns(first, length, COLUMNS)
            offsets, mask = sets * length + columns, rows & live
            index = group * length + columns
            channel = s.load_channels(index, live, weight, bias, parameter, parameter_step, c0, c1)
            standard = s.standardize(load_block(x + offsets, mask), whitening, mask)
            dy = load_block(grad + offsets, mask)
            g, terms = s.through_channels(dy, standard, channel, mask, LEARNS, SAVED, DERIVATIVE)
            totals = added(totals, s.outer_terms(g, standard))
            before = load_each(sums + index, channels, live & (sample > start), len(terms))
            terms = added(summed(terms, 0), before)
            # Several threads may hold one sum. All must have read it before it is replaced.
            tl.debug_barrier()
            store_each(sums + index, channels, terms, live)
        tl.debug_barrier()
        if dx is not None:
            if averages is None:
                found = divided(summed(totals, 1), length.to(tl.float32))
            else:
                found = narrowed(load_each(averages + 6 * sets, 1, rows, 6))
            w = narrowed(whitening)
            slopes = s.slopes_of(found, w, KIND)
            for first in range(0, length, COLUMNS):
                columns, live = _columns(first, length, COLUMNS)
                offsets, mask = sets * length + columns, rows & live
                index = group * length + columns
                channel = s.load_channels(
                    index, live, weight, bias, parameter, parameter_step, c0, c1
                )
                standard = s.standardize(load_block(x + offsets, mask), whitening, mask)
                dy = load_block(grad + offsets, mask)
                g, _ = s.through_channels(dy, standard, channel, mask, False, SAVED, DERIVATIVE)
                re, im = s.input_gradient(g, standard, w, slopes)
                store_block(dx + offsets, re, im, mask)
