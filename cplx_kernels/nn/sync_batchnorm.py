"""Batch normalisation across the ranks of a distributed run."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from cplx_kernels.activations import ActivationLike
from cplx_kernels.nn.batchnorm import _BatchNorm
from cplx_kernels.norms.synchronized import synchronized_batch_norm


class SyncBatchNorm(_BatchNorm):
    """`BatchNorm2d` for any (N, C, ...), with the statistics of all ranks' batches together.

    The batches may differ in size, and some may be empty. In evaluation, or with no process group
    running, it is an ordinary batch norm. It takes the arguments of `torch.nn.SyncBatchNorm`, and
    works on CPUs too.

    Example:
        >>> model = torch.nn.Sequential(ck.nn.BatchNorm2d(8, activation="relu"))
        >>> type(ck.nn.SyncBatchNorm.convert_sync_batchnorm(model)[0]).__name__
        'SyncBatchNorm'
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

        Returns the model, or the replacement if the model is itself a batch norm. Real batch norms
        are left to torch's method of the same name.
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
