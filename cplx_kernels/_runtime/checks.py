"""Argument checks. The reference path makes them, and so explains what the kernels refuse."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

#: Each precision, with its limit on the relative Frobenius error of a product.
ERROR_LIMITS = {"highest": 2e-6, "high": 1e-3, "medium": 5e-3}
COMPLEX_OF = {
    torch.float32: torch.complex64,
    torch.complex64: torch.complex64,
    torch.float64: torch.complex128,
    torch.complex128: torch.complex128,
}


def check_precision(precision: str | None) -> None:
    if precision is not None and precision not in ERROR_LIMITS:
        raise ValueError(f"unknown precision {precision!r}; choose from {', '.join(ERROR_LIMITS)}")


def layer_dtype(dtype: torch.dtype | None) -> torch.dtype:
    """What a layer's `dtype` argument means."""
    if dtype not in (None, torch.complex64, torch.complex128):
        raise ValueError(f"dtype must be torch.complex64 or torch.complex128, but got {dtype}")
    return dtype or torch.complex64


def finite(name: str, value: float) -> float:
    if isinstance(value, Tensor) and value.requires_grad:
        raise TypeError(f"{name} must be a number, but got a tensor, which would not be trained")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, but got {value}")
    return float(value)


def check_tensors(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, Tensor) and not (name == "bias" and value is None):
            raise TypeError(f"{name} must be a tensor, but got {type(value).__name__}")


def widened_under_autocast(value: Any) -> Any:
    """Autocast makes real layers return 16-bit floats, which count as float32 in complex ones."""
    narrow = isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if narrow and torch._C._is_any_autocast_enabled() else value


def common_dtype(**arguments: Tensor | None) -> torch.dtype:
    """Check the types and devices of two operands and a bias; return the complex type."""
    check_tensors(**arguments)
    (first_name, first), (second_name, second), *_ = tensors = [
        (name, widened_under_autocast(t)) for name, t in arguments.items() if t is not None
    ]
    for name, tensor in tensors:
        if tensor.dtype not in COMPLEX_OF:
            raise RuntimeError(
                f"{name} is {tensor.dtype}, but must be complex64, complex128, float32 or float64"
            )
        if COMPLEX_OF[tensor.dtype] != COMPLEX_OF[first.dtype]:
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
    return COMPLEX_OF[first.dtype]


def check_shapes(fit: bool, needed: str, **arguments: Tensor | Sequence[int]) -> None:
    if not fit:
        shapes = {name: t.shape if isinstance(t, Tensor) else t for name, t in arguments.items()}
        given = " and ".join(f"{name} has shape {list(shape)}" for name, shape in shapes.items())
        raise RuntimeError(f"{given}, but {needed}")


def broadcasts(a: Sequence[int], b: Sequence[int]) -> bool:
    return all(i == j or i == 1 or j == 1 for i, j in zip(a[::-1], b[::-1], strict=False))
