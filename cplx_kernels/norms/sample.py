"""The norms that take their statistics from each sample alone."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cplx_kernels._routing import run
from cplx_kernels._tracing import traced_whole
from cplx_kernels.activations import ActivationLike, Unpacked
from cplx_kernels.norms import arguments
from cplx_kernels.norms.batch import checked_affine
from cplx_kernels.norms.dispatch import normalize, with_activation


@traced_whole
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    whiten: bool = True,
    activation: ActivationLike = None,
) -> Tensor:
    """Normalise each group of channels in each sample, and apply the activation.

    With each number as the vector of its two parts, and V as a group's 2x2 covariance:

        y = activation(weight (V + eps I)^(-1/2) (x - mean) + bias)

    Args:
        input: (N, C, ...), complex or real.
        num_groups: how many groups of neighbouring channels there are. It must divide C.
        weight: (C, 2, 2), real, or (C, 2) with `whiten=False`; or None.
        bias: (C,), complex, or None.
        eps, whiten, activation: as for `batch_norm`.

    Returns:
        A tensor of the input's shape: complex, or real where the activation is real-valued.

    Examples:
        >>> ck.group_norm(torch.randn(2, 6, 10, dtype=torch.complex64), 3).shape
        torch.Size([2, 6, 10])
    """
    x = arguments.complex_input(input)
    check_groups(num_groups, x.shape[1])
    weight = checked_affine(x, weight, bias, eps, whiten)
    kind = arguments.kind_of(whiten)
    return normalize(x, None, weight, bias, num_groups, kind, eps, activation)[0]


def check_groups(groups: int, channels: int) -> None:
    if groups < 1 or channels % groups:
        raise ValueError(f"num_groups ({groups}) must be a divisor of the {channels} channels")


def _trailing_shape(x: Tensor, normalized_shape: Sequence[int]) -> tuple[int, ...]:
    shape = tuple(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"input has shape {list(x.shape)}, but must end in normalized_shape, which is "
            f"{list(shape)} and must not be empty"
        )
    return shape


def _normalize_rows(
    x: Tensor,
    shape: tuple[int, ...],
    weight: Tensor | None,
    bias: Tensor | None,
    kind: str,
    eps: float,
    activation: ActivationLike,
) -> Tensor:
    """A layer norm is a group norm of one group, whose channels are the trailing axes."""
    arguments.check_eps(eps)
    if len(shape) > 1:
        weight = None if weight is None else weight.flatten(0, -3)
        bias = None if bias is None else bias.flatten()
    rows = x.reshape(math.prod(x.shape[: -len(shape)]), math.prod(shape))

    def norm(fused: Unpacked) -> tuple[Tensor, None]:
        name, constants, parameter = fused
        if parameter is not None:
            parameter = arguments.for_each_feature(name, parameter, x, -1).expand(shape).flatten()
        y, _ = run("normalize", rows, None, weight, bias, name, constants, parameter, 1, kind, eps)
        return y.view(x.shape), None

    return with_activation(activation, -1, norm)[0]


@traced_whole
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    whiten: bool = True,
    activation: ActivationLike = None,
) -> Tensor:
    """Normalise each sample over its last axes, and apply the activation.

    With each number as the vector of its two parts, and V as a sample's 2x2 covariance:

        y = activation(weight (V + eps I)^(-1/2) (x - mean) + bias)

    Args:
        input: (..., *normalized_shape), complex or real.
        normalized_shape: the sizes of the axes that are normalised together.
        weight: (*normalized_shape, 2, 2), real. With `whiten=False` it has one axis of 2.
        bias: normalized_shape, complex. It and the weight may be None.
        eps, whiten, activation: as for `batch_norm`. The activation's features are the last axis.

    Returns:
        A tensor of the input's shape: complex, or real where the activation is real-valued.

    Examples:
        >>> y = ck.layer_norm(torch.randn(4, 32, dtype=torch.complex64), [32])
        >>> bool(y.mean(-1).abs().max() < 1e-6)
        True
    """
    x = arguments.complex_input(input, 1)
    shape = _trailing_shape(x, normalized_shape)
    weight = arguments.as_matrices("weight", weight, x, shape, whiten)
    arguments.check_operand("bias", bias, x, shape, x.dtype)
    return _normalize_rows(x, shape, weight, bias, arguments.kind_of(whiten), eps, activation)


@traced_whole
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    activation: ActivationLike = None,
) -> Tensor:
    """Compute activation(weight x / sqrt(mean |x|^2 + eps)), with the mean over the last axes.

    Args:
        input: (..., *normalized_shape), complex or real.
        normalized_shape: the sizes of the axes that are normalised together.
        weight: normalized_shape, complex or real; or None.
        eps: None is the machine epsilon of the input's precision, as in torch.
        activation: as for `layer_norm`.

    Returns:
        A tensor of the input's shape: complex, or real where the activation is real-valued.

    Examples:
        >>> ck.rms_norm(torch.tensor([3 + 4j, 5j]), [2])
        tensor([0.6000+0.8000j, 0.0000+1.0000j])
    """
    x = arguments.complex_input(input, 1)
    shape = _trailing_shape(x, normalized_shape)
    if weight is not None:
        if isinstance(weight, Tensor) and weight.dtype == arguments.real_dtype(x):
            weight = weight.to(x.dtype)
        arguments.check_operand("weight", weight, x, shape, x.dtype)
        re, im = weight.real, weight.imag
        weight = torch.stack([re, -im, im, re], -1).unflatten(-1, (2, 2))
    eps = torch.finfo(arguments.real_dtype(x)).eps if eps is None else eps
    return _normalize_rows(x, shape, weight, None, "rms", eps, activation)
