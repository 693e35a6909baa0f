"""Hands the binding's calls to the Triton launchers, which are imported on first use."""

import functools
import importlib
import warnings
from types import ModuleType

import torch
from torch import Tensor


def warn_of_fallback(lost: str, cause: object) -> None:
    message = (
        f"cplx_kernels: {lost} cannot be used, so plain torch stands in, more slowly: {cause}."
    )
    warnings.warn(message, RuntimeWarning, stacklevel=2)


@functools.cache
def launchers_for(device: torch.device) -> ModuleType | None:
    """None, after one warning, where the kernels cannot run."""
    if device.type == "cuda" and (
        torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0)
    ):
        warn_of_fallback(
            "the Triton kernels", "they need an NVIDIA GPU of the Ampere generation or newer"
        )
        return None
    try:
        return importlib.import_module("cplx_kernels.gpu")
    except ImportError as error:
        warn_of_fallback("the Triton kernels", f"{error}. Install the triton that your torch needs")
        return None


def launch(kernel: str, first: Tensor, *rest: object) -> bool:
    launchers = launchers_for(first.device)
    return launchers is not None and getattr(launchers, kernel)(first, *rest) is not False
