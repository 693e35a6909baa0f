"""Argument checks of the reference path. They say what csrc/ops/checks.cpp says."""

from collections.abc import Sequence

import torch
from torch import Tensor

#: Each precision, with its limit on the relative Frobenius error of a product.
ERROR_LIMITS = {"highest": 2e-6, "high": 1e-3, "medium": 5e-3}
_COMPLEX_OF = {
    torch.float32: torch.complex64,
    torch.complex64: torch.complex64,
    torch.float64: torch.complex128,
    torch.complex128: torch.complex128,
}


def check_precision(precision: str | None) -> None:
    if precision is not None and precision not in ERROR_LIMITS:
        raise ValueError(f"unknown precision {precision!r}; choose from {', '.join(ERROR_LIMITS)}")


def check_tensors(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, Tensor) and not (name == "bias" and value is None):
            raise TypeError(f"{name} must be a tensor, but got {type(value).__name__}")


def common_dtype(**arguments: Tensor | None) -> torch.dtype:
    """Check the types and devices of two operands and a bias; return the complex type."""
    check_tensors(**arguments)
    (first_name, first), (second_name, second), *_ = tensors = [
        (name, tensor) for name, tensor in arguments.items() if tensor is not None
    ]
    for name, tensor in tensors:
        if tensor.dtype not in _COMPLEX_OF:
            raise RuntimeError(
                f"{name} is {tensor.dtype}, but must be complex64, complex128, float32 or float64"
            )
        if _COMPLEX_OF[tensor.dtype] != _COMPLEX_OF[first.dtype]:
            raise RuntimeError(
                f"{first_name} is {first.dtype} and {name} is {tensor.dtype}, but their dtypes "
                "must have the same width: complex64 with float32, or complex128 with float64"
            )
        if tensor.device != first.device:
            raise RuntimeError(
                f"{first_name} is on {first.device} and {name} is on {tensor.device}, but they "
                "must be on the same device"
            )
    if not (first.is_complex() or second.is_complex()):
        raise RuntimeError(
            f"{first_name} and {second_name} are both real ({first.dtype}), but at least one must "
            "be complex"
        )
    return _COMPLEX_OF[first.dtype]


def check_shapes(fit: bool, needed: str, **arguments: Tensor) -> None:
    if not fit:
        given = " and ".join(f"{name} has shape {list(t.shape)}" for name, t in arguments.items())
        raise RuntimeError(f"{given}, but {needed}")


def check_parameter(parameter: Tensor, z: Tensor, features: int) -> None:
    """Check modReLU's bias against the pre-activation that it is applied to."""
    if not parameter.is_floating_point():
        raise RuntimeError(
            f"the activation's bias is {parameter.dtype}, but must be real; ck.cast changes a "
            "model's dtype and keeps it so"
        )
    if parameter.device != z.device:
        raise RuntimeError(
            f"the input is on {z.device} and the activation's bias is on {parameter.device}, but "
            "they must be on the same device"
        )
    if parameter.dim() != 1 or (parameter.shape[0] != 1 and parameter.shape[0] != features):
        raise RuntimeError(
            f"the activation's bias has shape {list(parameter.shape)}, but must have shape [1] or "
            f"[{features}]"
        )


def broadcasts(a: Sequence[int], b: Sequence[int]) -> bool:
    return all(i == j or i == 1 or j == 1 for i, j in zip(a[::-1], b[::-1], strict=False))
