"""Whether a device can run the Triton kernels."""

import functools
import importlib
import warnings

import torch


def warn_of_fallback(lost: str, cause: object) -> None:
    message = (
        f"cplx_kernels: {lost} cannot be used, so plain torch stands in, more slowly: {cause}."
    )
    warnings.warn(message, RuntimeWarning, stacklevel=2)


@functools.cache
def runs_on(device: torch.device) -> bool:
    """False, after one warning, where the kernels cannot run."""
    if device.type == "cuda" and (
        torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0)
    ):
        warn_of_fallback(
            "the Triton kernels", "they need an NVIDIA GPU of the Ampere generation or newer"
        )
        return False
    try:
        importlib.import_module("triton")
    except ImportError as error:
        warn_of_fallback("the Triton kernels", f"{error}. Install the triton that your torch needs")
        return False
    return True
