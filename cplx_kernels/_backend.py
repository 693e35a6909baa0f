"""Which back end a call takes, and what becomes of it when a kernel is missing."""

import functools
import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch._functorch import config as functorch_config
from torch.autograd import forward_ad
from torch.overrides import has_torch_function_variadic

from cplx_kernels import _binding
from cplx_kernels._checks import check_tensors
from cplx_kernels.activations import activate, pull_back

INSTRUCTION_SETS = ("avx512", "avx2", "generic")
_BIAS_TYPES = (Tensor, type(None))


def _setting(variable: str, choices: tuple[str, ...]) -> str | None:
    value = os.environ.get(variable) or None
    if value is not None and value not in choices:
        raise ValueError(f"{variable} is {value!r}, but must be one of {', '.join(choices)}")
    return value


def _warn_of_fallback(lost: str, cause: object) -> None:
    message = (
        f"cplx_kernels: {lost} cannot be used, so plain torch stands in, more slowly: {cause}."
    )
    warnings.warn(message, RuntimeWarning, stacklevel=2)


@functools.cache
def _triton_launchers(device: torch.device) -> ModuleType | None:
    """Triton is imported on first use, so that importing this package leaves CUDA alone."""
    if device.type == "cuda" and (
        torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0)
    ):
        _warn_of_fallback(
            "the Triton kernels", "they need an NVIDIA GPU of the Ampere generation or newer"
        )
        return None
    try:
        return importlib.import_module("cplx_kernels.gpu")
    except ImportError as error:
        _warn_of_fallback(
            "the Triton kernels", f"{error}. Install the triton that your torch needs"
        )
        return None


def _launch(kernel: str, first: Tensor, *rest: object) -> bool:
    launchers = _triton_launchers(first.device)
    if launchers is not None:
        getattr(launchers, kernel)(first, *rest)
    return launchers is not None


def _start() -> ModuleType | None:
    instruction_set = _setting("CPLX_KERNELS_CPU_ISA", INSTRUCTION_SETS)
    if REQUESTED == "reference":
        return None
    try:
        module = _binding.load()
    except _binding.BindingError as error:
        _warn_of_fallback("the kernels", error)
        return None
    module.connect(_launch, activate, pull_back)
    module.send_cpu_to_triton(REQUESTED == "triton" and os.environ.get("TRITON_INTERPRET") == "1")
    if instruction_set and not module.use_instruction_set(instruction_set):
        raise ValueError(
            f"CPLX_KERNELS_CPU_ISA is {instruction_set!r}, but this processor's best instruction "
            f"set is {module.instruction_set()!r}"
        )
    return module


REQUESTED = _setting("CPLX_KERNELS_BACKEND", ("auto", "triton", "reference"))
binding = _start()
_BUILD = _binding.digest() if binding else ""


class _Dispatched:
    """The ops by way of `torch.ops`, where tracers and tensor subclasses can see them."""

    @staticmethod
    def linear(*arguments: Any) -> Tensor:
        return torch.ops.cplx_kernels.linear.default(*arguments, _BUILD)

    @staticmethod
    def grouped_linear(*arguments: Any) -> Tensor:
        return torch.ops.cplx_kernels.grouped_linear.default(*arguments, _BUILD)

    @staticmethod
    def matmul(*arguments: Any) -> Tensor:
        return torch.ops.cplx_kernels.matmul.default(*arguments, _BUILD)

    @staticmethod
    def modewise_linear(*arguments: Any) -> Tensor:
        return torch.ops.cplx_kernels.modewise_linear.default(*arguments, _BUILD)


def ops_for(x: Tensor, weight: Tensor, bias: Tensor | None, parameter: Tensor | None) -> Any:
    """The namespace of ops that takes these arguments, or None for the reference path."""
    # C++ autograd functions take part in neither torch.func nor forward-mode AD.
    if (
        binding is None
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    ):
        return None
    if torch.compiler.is_compiling():
        # The wrapper rewrites complex tensors as pairs, which it can do only in torch's own ops.
        return None if getattr(functorch_config, "enable_complex_wrapper", False) else _Dispatched
    if has_torch_function_variadic(x, weight, bias, parameter) or torch._C._is_tracing():
        return _Dispatched
    if not (isinstance(x, Tensor) and isinstance(weight, Tensor) and isinstance(bias, _BIAS_TYPES)):
        return None  # which says what is wrong
    return binding if x.is_cpu or x.is_cuda or x.is_meta else None


def backend_for(tensor: Tensor) -> str:
    """Name the back end that computes products of this tensor.

    Returns:
        "triton", "cpu-avx512", "cpu-avx2" or "cpu-generic"; or "reference" where the product is
        torch's own, as it is for complex128.
    """
    check_tensors(tensor=tensor)
    if binding is None or tensor.dtype not in (torch.complex64, torch.float32):
        return "reference"
    wants_triton = tensor.is_cuda or (tensor.is_cpu and binding.triton_takes_cpu())
    if wants_triton and _triton_launchers(tensor.device):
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
    found = []
    for name in (f"cpu-{instruction_set}" for instruction_set in INSTRUCTION_SETS):
        with forced(name):
            if backend_for(torch.empty(0, dtype=torch.complex64, device="cpu")) == name:
                found.append(name)
    return found
