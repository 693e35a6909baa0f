"""What carries out a launch: a GPU, or Triton's interpreter. A replay treats both alike."""

import functools
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from triton.runtime import driver
from triton.tools.tensor_descriptor import TensorDescriptor

from cplx_kernels._runtime.binding import cache_folder
from cplx_kernels._runtime.version import VERSION
from cplx_kernels.gpu import winners
from cplx_kernels.gpu.plan import Chip, Launch
from cplx_kernels.gpu.views import Blocks, View

#: `Loaded.run` takes the grid, the stream, five more values, and then the kernel's arguments.
STREAM, FIRST_ARGUMENT = 3, 9


class KernelError(Exception):
    """A kernel cannot be used on this card. The arguments are its name and the cause."""


class Loaded(NamedTuple):
    run: Callable[..., None]
    #: The function's handle and Triton's notes on it.
    handles: tuple[Any, Any]
    #: Changes with the kernel's source, its constants and the compiler.
    fingerprint: str


class _Pointer(NamedTuple):
    """As much of a tensor as Triton needs to fill in a descriptor."""

    dtype: torch.dtype
    address: int

    def data_ptr(self) -> int:
        return self.address


def _word(dtype: torch.dtype) -> torch.dtype:
    return torch.int64 if dtype is torch.complex64 else dtype


def _descriptor(blocks: Blocks, base: Any) -> TensorDescriptor:
    view = blocks.view
    return TensorDescriptor(base, list(view.shape), list(view.strides), list(blocks.shape))


def compile_launch(launch: Launch) -> Any:
    """Triton's compiled kernel, for the chip of the active driver's current device."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, Blocks):
            return _descriptor(value, stand_in(value.view))
        return (
            torch.empty(0, dtype=_word(value.dtype), device="meta")
            if isinstance(value, View)
            else value
        )

    arguments = map(stand_in, launch.arguments.values())
    return launch.kernel.source.warmup(*arguments, grid=(1,), **launch.options)


class Gpu:
    """The current CUDA device."""

    address = staticmethod(Tensor.data_ptr)
    #: While one thread loads a kernel, Triton would give another its launcher with no function yet.
    _loading = threading.Lock()

    def __init__(self, index: int) -> None:
        active = driver.active
        self.current, self.stream = active.get_current_device, active.get_current_stream
        processors = active.utils.get_device_properties(index)["multiprocessor_count"]
        versions = VERSION, torch.__version__, triton.__version__
        name = "-".join([torch.cuda.get_device_name(index), str(processors), *versions])
        #: Holds what has been learnt about this kind of card, under these versions.
        self.folder = cache_folder() / "gpu" / re.sub(r"[^\w.+]+", "-", name)
        self.chip = Chip(active.get_current_target().arch, processors, winners.read(self.folder))
        self._failures: dict[str, str] = {}

    def load(self, launch: Launch) -> Loaded:
        # Triton remembers what compiled, but would spend seconds on a failure at each new shape.
        variant = launch.variant()
        if variant not in self._failures:
            try:
                with self._loading:
                    compiled = compile_launch(launch)
                    run = compiled.run  # loads the code onto the device
                return Loaded(run, (compiled.function, compiled.packed_metadata), compiled.hash)
            except Exception as error:
                self._failures[variant] = f"{type(error).__name__}: {error}"
        raise KernelError(launch.kernel.name, f"it did not compile: {self._failures[variant]}")

    def descriptors(self, blocks: Blocks) -> Callable[[Any], Any]:
        """Turns an address into the argument. Torch's allocator mostly repeats its addresses."""
        return functools.lru_cache(4)(lambda at: _descriptor(blocks, _Pointer(blocks.dtype, at)))


class _Place(NamedTuple):
    """The interpreter needs tensors, so its addresses keep the tensor that they point into."""

    tensor: Tensor
    offset: int = 0

    def __add__(self, offset: Any) -> Any:
        return _Place(self.tensor, self.offset + offset)

    def seen_as(self, view: View) -> Tensor:
        start = self.tensor.storage_offset() * self.tensor.itemsize + self.offset
        words = self.tensor.new_empty(0, dtype=_word(view.dtype))
        storage = self.tensor.untyped_storage()
        return words.set_(storage, start // words.itemsize, view.shape, view.strides)


class Interpreter:
    """It runs programs one by one, so it claims few processors, and the rule picks few tiles."""

    address, chip = _Place, Chip(90, 4)
    folder: Path | None = None

    def __init__(self, index: int) -> None:
        self.current, self.stream = lambda: index, lambda index: 0

    def load(self, launch: Launch) -> Loaded:
        def run(*values: Any) -> None:
            pairs = zip(values[FIRST_ARGUMENT:], launch.arguments.values(), strict=True)
            arguments = [value.seen_as(p) if isinstance(p, View) else value for value, p in pairs]
            launch.kernel.source[values[:STREAM]](*arguments)

        return Loaded(run, (None, None), launch.variant())

    def descriptors(self, blocks: Blocks) -> Callable[[Any], Any]:
        return lambda place: _descriptor(blocks, place.seen_as(blocks.view))


Device = Gpu | Interpreter


@functools.cache
def device_at(index: int) -> Device:
    """Call it while that device is current. CPU tensors have index -1."""
    if triton.knobs.runtime.interpret:
        return Interpreter(index)
    try:
        return Gpu(index)
    except Exception as error:  # Triton builds its launcher now, which takes a C compiler
        raise KernelError("launcher", f"{type(error).__name__}: {error}") from error
