"""The norms, with torch's arguments in torch's order."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike, Unpacked
from cplx_kernels._ops.norm import checks
from cplx_kernels._ops.norm.batch import normalize_batch, update_running
from cplx_kernels._ops.norm.dispatch import if_small, normalize, with_activation
from cplx_kernels._runtime.routing import run
from cplx_kernels._runtime.tracing import traced_whole


@traced_whole
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
    *,
    whiten: bool = True,
    activation: ActivationLike = None,
) -> Tensor:
    """Normalise each channel over the batch, and apply the activation in the same pass.

    With each number as the vector of its two parts, and V as a channel's 2x2 covariance:

        y = activation(weight (V + eps I)^(-1/2) (x - mean) + bias)

    Args:
        input: (N, C, ...), complex or real.
        running_mean: (C,), complex, or None.
        running_var: (C, 2, 2), real, or (C, 2) with `whiten=False`; or None.
        weight: real and shaped as `running_var`, or None.
        bias: (C,), complex, or None.
        training: use the batch's statistics, and update the running ones in place.
        momentum: the batch's share of the updated statistics.
        eps: added to the diagonal of V.
        whiten: False normalises the two parts separately, as two real batch norms do.
        activation: None, a name such as "relu", or an activation module of `ck.nn`.

    Returns:
        A tensor of the input's shape: complex, or real where the activation is real-valued.

    Examples:
        >>> x = torch.randn(8, 3, 16, dtype=torch.complex64)
        >>> y = ck.batch_norm(5 * x + 2, None, None, training=True)
        >>> round(y.real.square().mean().item(), 3)
        1.0
    """
    if not training:
        tensors, kind = (running_mean, running_var, weight, bias), checks.kind_of(whiten)
        if (small := if_small(input, tensors, activation, (), 0, kind, eps)) is not None:
            return small
    x = checks.complex_input(input)
    running = None if running_mean is None or running_var is None else (running_mean, running_var)
    if training:
        checks.check_running(x, running_mean, running_var, whiten)
    elif running is None:
        raise ValueError("running_mean and running_var are needed when training is False")
    statistics = None if training else running
    y, moments = normalize_batch(
        x, weight, bias, eps, whiten=whiten, activation=activation, statistics=statistics
    )
    if training and running is not None:
        update_running(*running, moments, checks.values_per_channel(x), momentum)
    return y


@traced_whole
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    whiten: bool = True,
    activation: ActivationLike = None,
) -> Tensor:
    """Normalise each channel of each sample by `batch_norm`'s formula, and apply the activation.

    Args:
        input: (N, C, ...), complex or real.
        running_mean, running_var, weight, bias, eps, whiten, activation: as for `batch_norm`.
        use_input_stats: False normalises with the running statistics instead.
        momentum: the share that the samples' mean statistics get in the running ones.

    Returns:
        A tensor of the input's shape: complex, or real where the activation is real-valued.

    Examples:
        >>> y = ck.nn.functional.instance_norm(torch.randn(2, 3, 50, dtype=torch.complex64))
        >>> bool(y.mean(-1).abs().max() < 1e-6)
        True
    """
    x = checks.complex_input(input, 3)
    checks.check_running(x, running_mean, running_var, whiten)
    if not use_input_stats:
        if running_mean is None:
            raise ValueError(
                "running_mean and running_var are needed when use_input_stats is False"
            )
        statistics = running_mean, running_var
        return batch_norm(
            x, *statistics, weight, bias, eps=eps, whiten=whiten, activation=activation
        )
    pixels = math.prod(x.shape[2:])
    if pixels == 1:
        raise ValueError(
            f"input has shape {list(x.shape)}, but needs more than one value in a channel"
        )
    tensors, options = (None, None, weight, bias), (x.shape[1], checks.kind_of(whiten), eps)
    small = if_small(x, tensors, activation, (), *options) if running_mean is None else None
    if small is not None:
        return small
    weight = checks.checked_affine(x, weight, bias, eps, whiten)
    y, moments = normalize(x, None, weight, bias, *options, activation)
    if running_mean is not None and running_var is not None and x.numel():
        update_running(
            running_mean, running_var, moments.unflatten(0, x.shape[:2]).mean(0), pixels, momentum
        )
    return y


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
    tensors, kind = (None, None, weight, bias), checks.kind_of(whiten)
    if (small := if_small(input, tensors, activation, (), num_groups, kind, eps)) is not None:
        return small
    x = checks.complex_input(input)
    checks.check_groups(num_groups, x.shape[1])
    weight = checks.checked_affine(x, weight, bias, eps, whiten)
    return normalize(x, None, weight, bias, num_groups, kind, eps, activation)[0]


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
    checks.check_eps(eps)
    if len(shape) > 1:
        weight = None if weight is None else weight.flatten(0, -3)
        bias = None if bias is None else bias.flatten()
    rows = x.reshape(math.prod(x.shape[: -len(shape)]), math.prod(shape))

    def norm(fused: Unpacked) -> tuple[Tensor, None]:
        name, constants, parameter = fused
        if parameter is not None:
            parameter = checks.for_each_feature(name, parameter, x, -1).expand(shape).flatten()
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
    tensors, options = (None, None, weight, bias), (1, checks.kind_of(whiten), eps)
    small = if_small(input, tensors, activation, normalized_shape or None, *options)
    if small is not None:
        return small
    x = checks.complex_input(input, 1)
    shape = checks.trailing_shape(x, normalized_shape)
    weight = checks.as_matrices("weight", weight, x, shape, whiten)
    checks.check_operand("bias", bias, x, shape, x.dtype)
    return _normalize_rows(x, shape, weight, bias, checks.kind_of(whiten), eps, activation)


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
    x = checks.complex_input(input, 1)
    shape = checks.trailing_shape(x, normalized_shape)
    eps = torch.finfo(checks.real_dtype(x)).eps if eps is None else eps
    small = if_small(x, (None, None, weight, None), activation, shape, 1, "rms", eps)
    if small is not None:
        return small
    if weight is not None:
        if isinstance(weight, Tensor) and weight.dtype == checks.real_dtype(x):
            weight = weight.to(x.dtype)
        checks.check_operand("weight", weight, x, shape, x.dtype)
        re, im = weight.real, weight.imag
        weight = torch.stack([re, -im, im, re], -1).unflatten(-1, (2, 2))
    return _normalize_rows(x, shape, weight, None, "rms", eps, activation)
