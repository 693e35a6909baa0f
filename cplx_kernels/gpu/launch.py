"""Compiling and launching a kernel, and describing the chip that it runs on."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from triton.runtime import driver

INTERPRETED: bool = triton.knobs.runtime.interpret


class Chip(NamedTuple):
    #: 90 for sm_90.
    capability: int
    processors: int


def current_chip() -> Chip:
    # The interpreter runs programs one by one: with few processors, the rule picks few tiles.
    return Chip(90, 4) if INTERPRETED else _chip(driver.active.get_current_device())


@functools.cache
def _chip(device: int) -> Chip:
    processors = driver.active.utils.get_device_properties(device)["multiprocessor_count"]
    return Chip(driver.active.get_current_target().arch, processors)


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


class Kernel:
    """A Triton kernel whose arguments are pointers, then scalars, then compile-time constants.

    Nothing is compiled in from a scalar's value or a user tensor's address, so a new batch size
    or offset never compiles anything. It also means that types and constants alone identify the
    compiled code, so that later calls can skip Triton's own analysis of the arguments.

    A complex64 tensor is seen by the kernel as int64: one element, one 8-byte access.
    Arguments named `packed*` are fresh allocations, and are compiled as 16-byte aligned.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        generic = [
            name
            for name, argument in inspect.signature(function).parameters.items()
            if argument.annotation is not tl.constexpr and not name.startswith("packed")
        ]
        self._source = triton.jit(function, do_not_specialize=generic)
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def __call__(
        self,
        programs: int,
        pointers: tuple[Any, ...],
        scalars: tuple[float, ...],
        constants: tuple[Any, ...],
        warps: int,
        stages: int = 1,
    ) -> None:
        """Launch on the current device and stream. Only the grid's first axis reaches 2^31."""
        device = None if INTERPRETED else driver.active.get_current_device()
        types = [getattr(pointer, "dtype", None) for pointer in pointers]
        key = (device, constants, warps, stages, *types)
        compiled = self._compiled.get(key)
        if compiled is not None:
            compiled[programs, 1, 1](*pointers, *scalars, *constants)
            return
        words = [
            pointer.view(torch.int64) if dtype is torch.complex64 else pointer
            for pointer, dtype in zip(pointers, types, strict=True)
        ]
        # Left to itself, ptxas spills a few registers to fit one more block on a processor.
        options = {"num_warps": warps, "num_stages": stages, "maxnreg": min(255, 2048 // warps)}
        # The interpreter returns None, and so comes this way every time.
        self._compiled[key] = self._source[programs, 1, 1](*words, *scalars, *constants, **options)
