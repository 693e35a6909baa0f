"""Batch normalisation, and its running statistics."""

import math

import torch
from torch import Tensor

from cplx_kernels._tracing import traced_whole
from cplx_kernels.activations import ActivationLike
from cplx_kernels.norms import arguments
from cplx_kernels.norms.definition import wide_dtype
from cplx_kernels.norms.dispatch import normalize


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
    arguments.check_eps(eps)
    arguments.check_operand("bias", bias, x, x.shape[1:2], x.dtype)
    return arguments.as_matrices("weight", weight, x, x.shape[1:2], whiten)


def check_running(x: Tensor, mean: Tensor | None, var: Tensor | None, whiten: bool) -> None:
    if (mean is None) != (var is None):
        raise ValueError("running_mean and running_var must both be given, or both be None")
    channels = x.shape[1]
    arguments.check_operand("running_mean", mean, x, (channels,), x.dtype)
    shape = (channels, 2, 2) if whiten else (channels, 2)
    arguments.check_operand("running_var", var, x, shape, arguments.real_dtype(x))


def normalize_batch(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    *,
    whiten: bool = True,
    activation: ActivationLike = None,
    statistics: tuple[Tensor, Tensor] | None = None,
    correction: int = 0,
) -> tuple[Tensor, Tensor]:
    """Batch norm without the bookkeeping, so that any library's conventions can be built on it.

    Args:
        input, weight, bias, eps, whiten, activation: as for `batch_norm`.
        statistics: a mean and a covariance to use in place of the batch's, in the form of
            `running_mean` and `running_var`. eps is added to them too. They get no gradient.
        correction: the batch is normalised with its covariance of divisor n - correction.

    Returns:
        The output, and the moments: (C, 3, 2) in double precision, with no gradient. Row 0 is the
        mean's two parts, and rows 1 and 2 are the covariance, with divisor n and without eps.
    """
    x = arguments.complex_input(input)
    weight = checked_affine(x, weight, bias, eps, whiten)
    moments = None
    if statistics is not None:
        check_running(x, *statistics, whiten)
        mean, var = (statistic.detach() for statistic in statistics)
        rows = torch.view_as_real(mean.resolve_conj())[:, None], var if whiten else var.diag_embed()
        moments = torch.cat(rows, 1).to(wide_dtype(x.device))
    else:
        count = values_per_channel(x)
        check_batch(count, x)
        if correction and count:
            # (V / share + eps)^(-1/2) = sqrt(share) (V + share eps)^(-1/2)
            share = (count - correction) / count
            if weight is None:
                weight = torch.eye(2, dtype=x.real.dtype, device=x.device).expand(x.shape[1], 2, 2)
            weight, eps = weight * share**0.5, eps * share
    kind = arguments.kind_of(whiten)
    return normalize(x, moments, weight, bias, 0, kind, eps, activation)


def update_running(
    mean: Tensor, var: Tensor, moments: Tensor, count: int, momentum: float | Tensor
) -> None:
    """Move the running statistics toward those of a batch with `count` values in each channel."""
    if count == 0:
        return
    batch_mean, covariance = moments.to(var.dtype).split_with_sizes((1, 2), 1)
    covariance = covariance if var.dim() == 3 else covariance.diagonal(0, 1, 2)
    if mean.requires_grad or var.requires_grad:
        mean, var = mean.detach(), var.detach()
    torch.view_as_real(mean).lerp_(batch_mean.squeeze(1), momentum)
    var.lerp_(covariance * (count / (count - 1)), momentum)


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
    x = arguments.complex_input(input)
    running = None if running_mean is None or running_var is None else (running_mean, running_var)
    if training:
        check_running(x, running_mean, running_var, whiten)
    elif running is None:
        raise ValueError("running_mean and running_var are needed when training is False")
    statistics = None if training else running
    y, moments = normalize_batch(
        x, weight, bias, eps, whiten=whiten, activation=activation, statistics=statistics
    )
    if training and running is not None:
        update_running(*running, moments, values_per_channel(x), momentum)
    return y
