"""Losses for complex tensors."""

import torch
from torch import Tensor

from cplx_kernels._runtime.tracing import traced_whole


def _check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', got {reduction!r}")


class MSELoss(torch.nn.Module):
    """|input - target|^2, a real tensor. A complex number counts as one element in the mean.

    Either argument may be real. Their shapes must be equal: broadcasting (n, 1) against (n,) would
    silently train on the wrong loss.

    Args:
        reduction: "mean" or "sum" for a scalar, or "none" for a tensor of the input's shape.

    Examples:
        >>> ck.nn.MSELoss()(torch.tensor([4 + 4j, 1j]), torch.tensor([1.0, 0.0]))
        tensor(13.)
    """

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        _check_reduction(reduction)
        self.reduction = reduction

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return mse_loss(input, target, self.reduction)

    def extra_repr(self) -> str:
        return f"reduction={self.reduction!r}"


@traced_whole
def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """|input - target|^2, a real tensor. A complex number counts as one element in the mean.

    Args:
        input, target: of one shape. Either may be real.
        reduction: "mean" or "sum" for a scalar, or "none" for a tensor of the input's shape.

    Examples:
        >>> ck.nn.functional.mse_loss(torch.tensor([3 + 4j]), torch.tensor([0.0]))
        tensor(25.)
    """
    _check_reduction(reduction)
    if input.shape != target.shape:
        raise ValueError(
            f"input and target must have one shape, got {tuple(input.shape)} "
            f"and {tuple(target.shape)}"
        )
    error = input - target
    # Not abs() ** 2, which takes a root and has no second derivative at 0.
    squares = (error * error.conj()).real
    if reduction == "none":
        return squares.contiguous()
    return squares.mean() if reduction == "mean" else squares.sum()
