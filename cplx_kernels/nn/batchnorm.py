"""Batch normalisation, with the activation fused in."""

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike
from cplx_kernels._ops.norm.functions import batch_norm
from cplx_kernels._runtime.checks import layer_dtype
from cplx_kernels._runtime.tracing import traced_whole
from cplx_kernels.nn.normalization import AffineNorm


class TrackingNorm(AffineNorm):
    """A norm that can keep running statistics."""

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
        whiten: bool = True,
        activation: ActivationLike = None,
    ) -> None:
        super().__init__((num_features,), eps, affine, bias, device, dtype, whiten, activation)
        self.num_features = num_features
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        dtype = layer_dtype(dtype)
        buffers = {
            "running_mean": torch.empty(num_features, device=device, dtype=dtype),
            "running_var": self._new_matrices((num_features,), device, dtype),
            "num_batches_tracked": torch.empty((), device=device, dtype=torch.long),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer if track_running_stats else None)
        self.reset_running_stats()

    def reset_running_stats(self) -> None:
        """Forget every batch: the mean is 0, and the covariance I / 2."""
        if self.running_var is not None:
            self._set_diagonal(self.running_var, 0.5)
        for buffer in (self.running_mean, self.num_batches_tracked):
            if buffer is not None:
                buffer.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, momentum={self.momentum}, affine={self.affine}, "
            f"track_running_stats={self.track_running_stats}, {super().extra_repr()}"
        )


class _BatchNorm(TrackingNorm):
    """It is no subclass of torch's, so that a tool which rewrites those cannot break it."""

    #: The numbers of dimensions that an input may have; empty for any.
    _ranks: tuple[int, ...] = ()

    def _normalize(
        self, input: Tensor, mean: Tensor | None, var: Tensor | None, momentum: float | Tensor
    ) -> Tensor:
        arguments = self.weight, self.bias, self.training or mean is None, momentum, self.eps
        return batch_norm(
            input, mean, var, *arguments, whiten=self.whiten, activation=self.activation
        )

    @traced_whole
    def forward(self, input: Tensor) -> Tensor:
        if self._ranks and isinstance(input, Tensor) and input.dim() not in self._ranks:
            expected = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(f"expected {expected} input (got {input.dim()}D input)")
        mean, var, seen = self.running_mean, self.running_var, None
        momentum: float | Tensor = self.momentum or 0.0
        if self.training and not self.track_running_stats:
            mean = var = None
        elif self.training:
            seen = self.num_batches_tracked
        if self.momentum is None and seen is not None and var is not None:
            momentum = (seen + 1).to(var.dtype).reciprocal()
        output = self._normalize(input, mean, var, momentum)
        if seen is not None:
            seen.add_(1)
        return output


class BatchNorm1d(_BatchNorm):
    """Whitens each channel over the batch, then applies the activation.

    With each number as the vector of its two parts, and V as a channel's 2x2 covariance:

        y = activation(weight (V + eps I)^(-1/2) (x - mean) + bias)

    Args:
        num_features: C.
        eps, momentum, affine, track_running_stats, bias: as in torch's batch norm.
        device, dtype: of the parameters. `dtype=None` means complex64.
        whiten: False normalises the two parts separately, as two real norms do.
        activation: as for `ck.linear`. Its features are the channels.

    Attributes:
        weight: real, (C, 2, 2), starting at I / sqrt 2. With `whiten=False` it is (C, 2).
        bias, running_mean: complex, (C,), starting at 0.
        running_var: shaped as the weight, starting at I / 2. It has divisor n - 1, and no eps.

    Shape:
        (N, C) or (N, C, L), complex or real. The output has the same.

    Examples:
        >>> ck.nn.BatchNorm1d(8)(torch.randn(4, 8, dtype=torch.complex64)).shape
        torch.Size([4, 8])
    """

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Whitens each channel over the batch, then applies the activation.

    With each number as the vector of its two parts, and V as a channel's 2x2 covariance:

        y = activation(weight (V + eps I)^(-1/2) (x - mean) + bias)

    Args:
        num_features: C.
        eps, momentum, affine, track_running_stats, bias: as in torch's batch norm.
        device, dtype: of the parameters. `dtype=None` means complex64.
        whiten: False normalises the two parts separately, as two real norms do.
        activation: as for `ck.linear`. Its features are the channels.

    Attributes:
        weight: real, (C, 2, 2), starting at I / sqrt 2. With `whiten=False` it is (C, 2).
        bias, running_mean: complex, (C,), starting at 0.
        running_var: shaped as the weight, starting at I / 2. It has divisor n - 1, and no eps.

    Shape:
        (N, C, H, W), complex or real. The output has the same.

    Examples:
        >>> norm = ck.nn.BatchNorm2d(8, activation="relu")
        >>> norm(torch.randn(4, 8, 5, 5, dtype=torch.complex64)).shape
        torch.Size([4, 8, 5, 5])
    """

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Whitens each channel over the batch, then applies the activation.

    With each number as the vector of its two parts, and V as a channel's 2x2 covariance:

        y = activation(weight (V + eps I)^(-1/2) (x - mean) + bias)

    Args:
        num_features: C.
        eps, momentum, affine, track_running_stats, bias: as in torch's batch norm.
        device, dtype: of the parameters. `dtype=None` means complex64.
        whiten: False normalises the two parts separately, as two real norms do.
        activation: as for `ck.linear`. Its features are the channels.

    Attributes:
        weight: real, (C, 2, 2), starting at I / sqrt 2. With `whiten=False` it is (C, 2).
        bias, running_mean: complex, (C,), starting at 0.
        running_var: shaped as the weight, starting at I / 2. It has divisor n - 1, and no eps.

    Shape:
        (N, C, D, H, W), complex or real. The output has the same.

    Examples:
        >>> ck.nn.BatchNorm3d(8)(torch.randn(2, 8, 3, 3, 3, dtype=torch.complex64)).shape
        torch.Size([2, 8, 3, 3, 3])
    """

    _ranks = (5,)
