"""Sends a normalisation to the kernels, or to its definition."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from cplx_kernels._ops.activation import fusion
from cplx_kernels._ops.activation.fusion import ActivationLike, Unpacked
from cplx_kernels._ops.norm import definition, transforms
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.routing import register, run, shortcut

register("normalize", definition.normalize, transforms.normalize)
backends.CALLBACKS.update(normalize=definition.normalize, norm_pull_back=definition.pull_back)


def with_activation(
    activation: ActivationLike, dim: int, norm: Callable[[Unpacked], tuple[Tensor, Any]]
) -> tuple[Tensor, Any]:
    """Give `norm` the activation to fuse, or else apply it to the first of the norm's results."""
    unpacked = fusion.to_fuse(activation)
    y, more = norm(unpacked or fusion.unpack(None))
    return (y if unpacked else fusion.call_after(activation, y, dim)), more


def normalize(
    x: Tensor,
    moments: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    groups: int,
    kind: str,
    eps: float,
    activation: ActivationLike,
) -> tuple[Tensor, Tensor]:
    """As `definition.normalize`. Moments, given or returned, carry no gradient."""
    y, measured = with_activation(
        activation,
        1,
        lambda fused: run("normalize", x, moments, weight, bias, *fused, groups, kind, eps),
    )
    return y, measured if moments is None else moments


def if_small(
    x: Tensor, tensors: tuple[Any, ...], activation: ActivationLike, *options: Any
) -> Tensor | None:
    """The result of inference on a small input, by the binding's `small_norm`."""
    unpacked = fusion.to_fuse(activation)
    return None if unpacked is None else shortcut("small_norm", x, *tensors, *unpacked, *options)
