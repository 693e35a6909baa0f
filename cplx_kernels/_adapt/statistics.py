"""Measuring a model's batch statistics anew, as stochastic weight averaging needs."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.nn import Module
from torch.nn.modules.batchnorm import _BatchNorm as RealBatchNorm

from cplx_kernels.nn.batchnorm import _BatchNorm


@torch.no_grad()
def update_bn(
    loader: Iterable[Any], model: Module, device: torch.device | str | None = None
) -> None:
    """Set every batch norm's running statistics to their means over one pass through the data.

    This is `torch.optim.swa_utils.update_bn`, which finds only torch's norms, for ours as well. If
    the pass fails, the statistics stay as they were.

    Args:
        loader: gives batches. Of a list or a tuple, the first item is the model's input.
        model: its modules are left in the modes that they were in.
        device: where each input is moved to, if given.

    Examples:
        >>> norm = ck.nn.BatchNorm1d(1)
        >>> ck.update_bn([torch.tensor([[1j], [3j]]), torch.tensor([[2j], [6j]])], norm)
        >>> norm.running_mean
        tensor([0.+3.j])
    """
    modes = {module: module.training for module in model.modules()}
    norms = [module for module in modes if isinstance(module, _BatchNorm | RealBatchNorm)]
    if not norms:
        return
    momenta = [norm.momentum for norm in norms]
    before = {buffer: buffer.clone() for norm in norms for buffer in norm.buffers()}
    try:
        model.train()
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None
        batches = 0
        for batch in loader:
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device))
            batches += 1
        if not batches:
            raise ValueError("loader gave no batch, so there are no statistics to set")
    except BaseException:
        for buffer, value in before.items():
            buffer.copy_(value)
        raise
    finally:
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
        for module, training in modes.items():
            module.training = training
