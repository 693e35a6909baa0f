"""Instance normalisation, with the activation fused in."""

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike
from cplx_kernels._ops.norm.functions import instance_norm
from cplx_kernels._runtime.checks import check_shapes, check_tensors
from cplx_kernels._runtime.tracing import traced_whole
from cplx_kernels.nn.batchnorm import TrackingNorm


class _InstanceNorm(TrackingNorm):
    _axes: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
        whiten: bool = True,
        activation: ActivationLike = None,
    ) -> None:
        shared = num_features, eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(*shared, bias=bias, whiten=whiten, activation=activation)

    @traced_whole
    def forward(self, input: Tensor) -> Tensor:
        check_tensors(input=input)
        rank = self._axes + 2
        needed = f"must have {rank} dimensions, or {rank - 1} without a batch"
        check_shapes(input.dim() in (rank, rank - 1), needed, input=input)
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        options = self.training or not self.track_running_stats, self.momentum or 0.0, self.eps
        x = input if input.dim() == rank else input[None]
        y = instance_norm(x, *tensors, *options, whiten=self.whiten, activation=self.activation)
        return y if input.dim() == rank else y[0]


class InstanceNorm1d(_InstanceNorm):
    """Whitens each channel of each sample, then applies the activation.

    The formula and the `state_dict` are those of `ck.nn.BatchNorm1d`. Without `affine`, each part
    of the output has variance 1.

    Args:
        num_features: C.
        eps, momentum, affine, track_running_stats, bias: as in torch's instance norm.
        device, dtype, whiten, activation: as for `ck.nn.BatchNorm1d`.

    Shape:
        ([N,] C, L), complex or real. The output has the same.

    Examples:
        >>> ck.nn.InstanceNorm1d(3)(torch.randn(2, 3, 8, dtype=torch.complex64)).shape
        torch.Size([2, 3, 8])
    """

    _axes = 1


class InstanceNorm2d(_InstanceNorm):
    """Whitens each channel of each sample, then applies the activation.

    The formula and the `state_dict` are those of `ck.nn.BatchNorm2d`. Without `affine`, each part
    of the output has variance 1.

    Args:
        num_features: C.
        eps, momentum, affine, track_running_stats, bias: as in torch's instance norm.
        device, dtype, whiten, activation: as for `ck.nn.BatchNorm2d`.

    Shape:
        ([N,] C, H, W), complex or real. The output has the same.

    Examples:
        >>> ck.nn.InstanceNorm2d(3)(torch.randn(2, 3, 4, 4, dtype=torch.complex64)).shape
        torch.Size([2, 3, 4, 4])
    """

    _axes = 2


class InstanceNorm3d(_InstanceNorm):
    """Whitens each channel of each sample, then applies the activation.

    The formula and the `state_dict` are those of `ck.nn.BatchNorm3d`. Without `affine`, each part
    of the output has variance 1.

    Args:
        num_features: C.
        eps, momentum, affine, track_running_stats, bias: as in torch's instance norm.
        device, dtype, whiten, activation: as for `ck.nn.BatchNorm3d`.

    Shape:
        ([N,] C, D, H, W), complex or real. The output has the same.

    Examples:
        >>> ck.nn.InstanceNorm3d(3)(torch.randn(2, 3, 4, 4, 4, dtype=torch.complex64)).shape
        torch.Size([2, 3, 4, 4, 4])
    """

    _axes = 3
