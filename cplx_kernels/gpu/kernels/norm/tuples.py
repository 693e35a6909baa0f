"""Arithmetic, loads and stores on each tile of a tuple."""

import triton
import triton.language as tl


@triton.jit
def repeated(value: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    result = ()  # type: tl.tuple
    for _ in tl.static_range(COUNT):
        result += (value,)
    return result


@triton.jit
def added(totals: tl.tuple, terms: tl.tuple) -> tl.tuple:
    result = ()  # type: tl.tuple
    for k in tl.static_range(len(totals)):
        result += (totals[k] + terms[k],)
    return result


@triton.jit
def summed(tiles: tl.tuple, AXIS: tl.constexpr) -> tl.tuple:
    result = ()  # type: tl.tuple
    for k in tl.static_range(len(tiles)):
        result += (tl.sum(tiles[k], AXIS, keep_dims=True),)
    return result


@triton.jit
def divided(values: tl.tuple, divisor: tl.tensor) -> tl.tuple:
    result = ()  # type: tl.tuple
    for k in tl.static_range(len(values)):
        result += (values[k] / divisor,)
    return result


@triton.jit
def load_each(first: tl.tensor, pitch: tl.tensor, mask: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    result = ()  # type: tl.tuple
    for k in tl.static_range(COUNT):
        result += (tl.load(first + k * pitch, mask, other=0),)
    return result


@triton.jit
def store_each(first: tl.tensor, pitch: tl.tensor, values: tl.tuple, mask: tl.tensor) -> None:
    for k in tl.static_range(len(values)):
        tl.store(first + k * pitch, values[k], mask)


@triton.jit
def narrowed(values: tl.tuple) -> tl.tuple:
    result = ()  # type: tl.tuple
    for k in tl.static_range(len(values)):
        result += (values[k].to(tl.float32),)
    return result
