"""Changing a model's precision, which `Module.to` and `Module.double` get wrong on mixed models."""

from typing import TypeVar

import torch
from torch import Tensor

ModuleT = TypeVar("ModuleT", bound=torch.nn.Module)


def cast(module: ModuleT, dtype: torch.dtype) -> ModuleT:
    """Change a model's precision in place, and return the model.

    Complex parameters, gradients and buffers become `dtype`. Floating-point ones stay real, and
    become float32 or float64 to match. Integer and boolean ones are left alone. Make the optimizer
    afterwards.

    Args:
        module: any `torch.nn.Module`.
        dtype: `torch.complex64` or `torch.complex128`.

    Examples:
        >>> layer = ck.cast(ck.nn.Linear(4, 2, activation="modrelu"), torch.complex128)
        >>> layer.weight.dtype, layer.activation.bias.dtype
        (torch.complex128, torch.float64)
    """
    if dtype not in (torch.complex64, torch.complex128):
        raise TypeError(f"dtype must be torch.complex64 or torch.complex128, got {dtype!r}")

    def cast_tensor(tensor: Tensor) -> Tensor:
        if tensor.is_complex():
            return tensor.to(dtype)
        return tensor.to(dtype.to_real()) if tensor.is_floating_point() else tensor

    return module._apply(cast_tensor)
