"""Checks the arguments that the norms share, and brings them into the one form that ops take."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cplx_kernels._ops.activation.checks import check_parameter
from cplx_kernels._ops.activation.table import row_of


def complex_input(input: Tensor, least_rank: int = 2) -> Tensor:
    """A real input counts as lying on the real axis."""
    if not isinstance(input, Tensor):
        raise TypeError(f"input must be a tensor, but got {type(input).__name__}")
    if input.is_nested or input.layout != torch.strided:
        raise RuntimeError("input is sparse or nested, but a norm needs a dense tensor")
    if input.dim() < least_rank:
        raise ValueError(
            f"input has shape {list(input.shape)}, but must have at least {least_rank} dimensions"
        )
    if input.dtype in (torch.complex64, torch.complex128):
        return input
    if not input.is_floating_point():
        raise RuntimeError(f"input is {input.dtype}, but must be complex64, complex128 or real")
    return input.to(torch.complex128 if input.dtype == torch.float64 else torch.complex64)


def check_eps(eps: float) -> None:
    if not 0 <= eps < math.inf:
        raise ValueError(f"eps must be finite and not negative, but got {eps}")


def check_operand(
    name: str, operand: Tensor | None, x: Tensor, shape: Sequence[int], dtype: torch.dtype
) -> None:
    if operand is None:
        return
    if not isinstance(operand, Tensor):
        raise TypeError(f"{name} must be a tensor or None, but got {type(operand).__name__}")
    if operand.shape != tuple(shape):
        raise RuntimeError(
            f"{name} has shape {list(operand.shape)}, but must have shape {list(shape)} for an "
            f"input of shape {list(x.shape)}"
        )
    if operand.dtype != dtype:
        raise RuntimeError(
            f"{name} is {operand.dtype}, but must be {dtype} for a {x.dtype} input; ck.cast "
            "changes a model's dtype and keeps its real tensors real"
        )
    if operand.device != x.device:
        raise RuntimeError(
            f"input is on {x.device} and {name} is on {operand.device}, but they must be on the "
            "same device"
        )


def real_dtype(x: Tensor) -> torch.dtype:
    return torch.float32 if x.dtype == torch.complex64 else torch.float64


def as_matrices(
    name: str, operand: Tensor | None, x: Tensor, features: Sequence[int], whiten: bool
) -> Tensor | None:
    """Check a weight or a covariance, and return it as a 2x2 matrix for each feature."""
    check_operand(name, operand, x, (*features, *((2, 2) if whiten else (2,))), real_dtype(x))
    return operand if operand is None or whiten else torch.diag_embed(operand)


def for_each_feature(activation: str, parameter: Tensor, x: Tensor, dim: int) -> Tensor:
    """Check an activation's parameter, and return it in x's precision with a value a feature."""
    paired = row_of(activation).per_feature == 2
    check_parameter(parameter, paired, x, dim)
    return parameter.to(x.dtype if paired else real_dtype(x)).expand(x.shape[dim])


def kind_of(whiten: bool) -> str:
    return "whiten" if whiten else "split"


def values_per_channel(x: Tensor) -> int:
    return math.prod([x.shape[0], *x.shape[2:]])


def check_batch(count: int, x: Tensor) -> None:
    if count == 1:
        raise ValueError(
            f"Expected more than 1 value per channel when training, got input size {x.shape}"
        )


def checked_affine(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, whiten: bool
) -> Tensor | None:
    """Check what a norm with a weight for each channel is given. Returns the weight as matrices."""
    check_eps(eps)
    check_operand("bias", bias, x, x.shape[1:2], x.dtype)
    return as_matrices("weight", weight, x, x.shape[1:2], whiten)


def check_running(x: Tensor, mean: Tensor | None, var: Tensor | None, whiten: bool) -> None:
    if (mean is None) != (var is None):
        raise ValueError("running_mean and running_var must both be given, or both be None")
    channels = x.shape[1]
    check_operand("running_mean", mean, x, (channels,), x.dtype)
    shape = (channels, 2, 2) if whiten else (channels, 2)
    check_operand("running_var", var, x, shape, real_dtype(x))


def check_groups(groups: int, channels: int) -> None:
    if groups < 1 or channels % groups:
        raise ValueError(f"num_groups ({groups}) must be a divisor of the {channels} channels")


def trailing_shape(x: Tensor, normalized_shape: Sequence[int]) -> tuple[int, ...]:
    shape = tuple(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"input has shape {list(x.shape)}, but must end in normalized_shape, which is "
            f"{list(shape)} and must not be empty"
        )
    return shape
