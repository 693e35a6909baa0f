"""Batch normalisation, and its running statistics."""

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike
from cplx_kernels._ops.norm import checks
from cplx_kernels._ops.norm.definition import wide_dtype
from cplx_kernels._ops.norm.dispatch import normalize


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
    x = checks.complex_input(input)
    weight = checks.checked_affine(x, weight, bias, eps, whiten)
    moments = None
    if statistics is not None:
        checks.check_running(x, *statistics, whiten)
        mean, var = (statistic.detach() for statistic in statistics)
        rows = torch.view_as_real(mean.resolve_conj())[:, None], var if whiten else var.diag_embed()
        moments = torch.cat(rows, 1).to(wide_dtype(x.device))
    else:
        count = checks.values_per_channel(x)
        checks.check_batch(count, x)
        if correction and count:
            # (V / share + eps)^(-1/2) = sqrt(share) (V + share eps)^(-1/2)
            share = (count - correction) / count
            if weight is None:
                weight = torch.eye(2, dtype=x.real.dtype, device=x.device).expand(x.shape[1], 2, 2)
            weight, eps = weight * share**0.5, eps * share
    kind = checks.kind_of(whiten)
    return normalize(x, moments, weight, bias, 0, kind, eps, activation)


def update_running(
    mean: Tensor, var: Tensor, moments: Tensor, count: int | Tensor, momentum: float | Tensor
) -> None:
    """Move the running statistics toward those of a batch with `count` values in each channel."""
    if not isinstance(count, Tensor) and count == 0:
        return
    batch_mean, covariance = moments.to(var.dtype).split_with_sizes((1, 2), 1)
    covariance = covariance if var.dim() == 3 else covariance.diagonal(0, 1, 2)
    if mean.requires_grad or var.requires_grad:
        mean, var = mean.detach(), var.detach()
    torch.view_as_real(mean).lerp_(batch_mean.squeeze(1), momentum)
    var.lerp_(covariance * (count / (count - 1)), momentum)
