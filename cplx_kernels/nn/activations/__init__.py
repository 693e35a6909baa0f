"""A module for each activation. A class in the `__all__` of one of these files is in `ck.nn`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from cplx_kernels._ops.activation.fusion import (
    MODULES,
    TORCH_NAMES,
    Activation,
    ActivationLike,
    fusable,
)
from cplx_kernels._ops.activation.table import row_of
from cplx_kernels.nn.activations import phase, radial, smooth, split
from cplx_kernels.nn.activations.phase import *  # noqa: F403
from cplx_kernels.nn.activations.radial import *  # noqa: F403
from cplx_kernels.nn.activations.smooth import *  # noqa: F403
from cplx_kernels.nn.activations.split import *  # noqa: F403

if not TYPE_CHECKING:  # mypy would read a computed list as an empty one.
    __all__ = [*phase.__all__, *radial.__all__, *smooth.__all__, *split.__all__]


def as_module(
    activation: ActivationLike,
    device: torch.device | str | None = None,
    dtype: torch.dtype | None = None,
) -> Any:
    """The module that an `activation` argument stands for, or None. A name makes a new one."""
    activation = TORCH_NAMES.get(type(activation), activation)
    if not isinstance(activation, str):
        fusable(activation)
        return activation
    if row_of(activation).learnable:
        return MODULES[activation](device=device, dtype=dtype)
    return MODULES[activation]()


def from_unpacked(
    name: str, constants: Sequence[float], parameter: torch.Tensor | None
) -> Activation:
    """The inverse of `unpack`. The new module's parameters have the given values and dtype."""
    row_of(name)
    if parameter is None:
        return MODULES[name](*constants)
    return MODULES[name]._holding(parameter.detach())
