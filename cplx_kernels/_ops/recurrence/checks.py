"""What the recurrences ask of their operands and states."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cplx_kernels._runtime.checks import (
    COMPLEX_OF,
    broadcasts,
    check_shapes,
    check_tensors,
    common_dtype,
    widened_under_autocast,
)


def check_recurrence(
    a: Tensor, x: Tensor, initial: Tensor | None, dim: int
) -> tuple[list[int], torch.dtype]:
    """Returns the shape and the type of the result."""
    dtype = common_dtype(x=x, a=a, **({} if initial is None else {"initial": initial}))
    check_shapes(broadcasts(a.shape, x.shape), "they must broadcast", a=a, x=x)
    shape = list(torch.broadcast_shapes(a.shape, x.shape))
    if not -len(shape) <= dim < len(shape):
        raise IndexError(
            f"dim is {dim}, but a and x broadcast to shape {shape}; pass the axis of time"
        )
    if initial is not None:
        state = [size for axis, size in enumerate(shape) if axis != dim % len(shape)]
        pairs = zip(initial.shape[::-1], state[::-1], strict=False)
        fit = initial.dim() <= len(state) and all(i == 1 or i == j for i, j in pairs)
        check_shapes(fit, f"must broadcast to {state}, the shape of one step", initial=initial)
    return shape, dtype


def checked(
    name: str, value: Tensor, weight: Tensor, shape: Sequence[int], keep_real: bool = False
) -> Tensor:
    """An input or a state of a layer with this weight. A real one is made complex, or kept."""
    fits = type(value) is Tensor and value.shape == shape and value.dtype is weight.dtype
    if fits and value.device == weight.device:
        return value
    check_tensors(**{name: value})
    value = widened_under_autocast(value)
    if COMPLEX_OF.get(value.dtype) != weight.dtype or value.device != weight.device:
        raise RuntimeError(
            f"{name} is {value.dtype} on {value.device}, but must be {weight.dtype} or "
            f"{weight.real.dtype} on {weight.device}, as the layer's weights are"
        )
    check_shapes(value.shape == tuple(shape), f"must have shape {list(shape)}", **{name: value})
    return value if keep_real else value.to(weight.dtype)
