"""Starts the back ends, and says or sets which one is in use."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._runtime import triton
from cplx_kernels._runtime.binding import digest, load
from cplx_kernels._runtime.checks import COMPLEX_OF, check_tensors
from cplx_kernels._runtime.compiler import BindingError

#: The Python functions that the binding calls, by name. The op families fill it.
CALLBACKS: dict[str, Callable[..., Any]] = {}


def _setting(variable: str, choices: Sequence[str]) -> str | None:
    value = os.environ.get(variable) or None
    if value is not None and value not in choices:
        raise ValueError(f"{variable} is {value!r}, but must be one of {', '.join(choices)}")
    return value


def _start() -> ModuleType | None:
    if REQUESTED == "reference":
        return None
    try:
        module = load()
    except BindingError as error:
        triton.warn_of_fallback("the kernels", error)
        return None
    module.connect(CALLBACKS)
    module.send_cpu_to_triton(REQUESTED == "triton" and os.environ.get("TRITON_INTERPRET") == "1")
    if instruction_set := _setting("CPLX_KERNELS_CPU_ISA", module.instruction_sets()):
        module.use_instruction_set(instruction_set)
    return module


REQUESTED = _setting("CPLX_KERNELS_BACKEND", ("auto", "triton", "reference"))
binding = _start()
BUILD = digest() if binding else ""


def backend_for(tensor: Tensor) -> str:
    """Name the back end that computes products of this tensor.

    Args:
        tensor: of any shape. Only its device and dtype matter.

    Returns:
        "triton", "cpu-avx512", "cpu-avx2", "cpu-neon" or "cpu-generic"; or "reference" where the
        product is torch's own, as it is for complex128 on a GPU.

    Examples:
        >>> ck.backend_for(torch.empty(0, dtype=torch.complex64, device="meta"))
        'reference'
    """
    check_tensors(tensor=tensor)
    if binding is None or tensor.dtype not in COMPLEX_OF:
        return "reference"
    wants_triton = tensor.is_cuda or (tensor.is_cpu and binding.triton_takes_cpu())
    single = COMPLEX_OF[tensor.dtype] == torch.complex64
    if single and wants_triton and triton.runs_on(tensor.device):
        return "triton"
    return f"cpu-{binding.instruction_set()}" if tensor.is_cpu else "reference"


@contextmanager
def forced(name: str) -> Iterator[None]:
    """Send CPU tensors to the named back end, in all threads; for tests and self-checks."""
    global binding
    module = binding
    if module is None:
        yield
        return
    before = module.instruction_set(), module.triton_takes_cpu()
    binding = None if name == "reference" else module
    module.send_cpu_to_triton(name == "triton")
    module.use_instruction_set(name.removeprefix("cpu-"))
    try:
        yield
    finally:
        binding = module
        module.use_instruction_set(before[0])
        module.send_cpu_to_triton(before[1])


def cpu_backends() -> list[str]:
    """The SIMD back ends that this machine can run, fastest first."""
    return [f"cpu-{name}" for name in binding.instruction_sets()] if binding else []
