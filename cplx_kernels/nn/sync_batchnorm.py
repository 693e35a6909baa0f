"""Batch normalisation across the ranks of a distributed run."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike
from cplx_kernels._ops.norm.synchronized import synchronized_batch_norm
from cplx_kernels.nn.batchnorm import _BatchNorm


class SyncBatchNorm(_BatchNorm):
    """A batch norm that takes its statistics from the batches of all ranks together.

    With each number as the vector of its two parts, and V as a channel's 2x2 covariance:

        y = activation(weight (V + eps I)^(-1/2) (x - mean) + bias)

    The batches may differ in size, and some may be empty. In evaluation, or with no process group
    running, it is an ordinary batch norm. It works on CPUs too.

    Args:
        num_features, eps, momentum, affine, track_running_stats: as for `ck.nn.BatchNorm2d`.
        process_group: the ranks that share their statistics. None means all of them.
        device, dtype, bias, whiten, activation: as for `ck.nn.BatchNorm2d`.

    Shape:
        (N, C, ...), complex or real. The output has the same.

    Examples:
        >>> ck.nn.SyncBatchNorm(8)(torch.randn(4, 8, 5, dtype=torch.complex64)).shape
        torch.Size([4, 8, 5])
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
        whiten: bool = True,
        activation: ActivationLike = None,
    ) -> None:
        shared = num_features, eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(*shared, bias=bias, whiten=whiten, activation=activation)
        self.process_group = process_group

    def _normalize(
        self, input: Tensor, mean: Tensor | None, var: Tensor | None, momentum: float | Tensor
    ) -> Tensor:
        group, running = self.process_group, dist.is_available() and dist.is_initialized()
        if not (self.training and running and dist.get_world_size(group) > 1):
            return super()._normalize(input, mean, var, momentum)
        arguments = input, mean, var, self.weight, self.bias, momentum, self.eps, group
        return synchronized_batch_norm(*arguments, whiten=self.whiten, activation=self.activation)

    @classmethod
    def convert_sync_batchnorm(
        cls, module: torch.nn.Module, process_group: Any = None
    ) -> torch.nn.Module:
        """Replace the complex batch norms in a model by this class, with the same tensors.

        Real batch norms are left to torch's method of the same name.

        Args:
            module: the model, which is changed in place.
            process_group: that of the new layers.

        Returns:
            The model, or its replacement if the model is itself a batch norm.

        Examples:
            >>> model = torch.nn.Sequential(ck.nn.BatchNorm2d(8, activation="relu"))
            >>> type(ck.nn.SyncBatchNorm.convert_sync_batchnorm(model)[0]).__name__
            'SyncBatchNorm'
        """
        if not isinstance(module, _BatchNorm):
            for name, child in list(module._modules.items()):
                if child is not None:
                    module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
            return module
        options = module.eps, module.momentum, module.affine, module.track_running_stats
        layer = cls(module.num_features, *options, process_group, "meta", whiten=module.whiten)
        for name in (*layer._parameters, *layer._buffers, "activation", "training"):
            setattr(layer, name, getattr(module, name))
        return layer
