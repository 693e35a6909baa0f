"""Times a `ck.nn` model's training step beside the same network from complextorch's layers."""

import copy
import importlib.util
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

import cplx_kernels as ck


class Split(nn.Module):
    """A real activation on each part."""

    def __init__(self, function: nn.Module) -> None:
        super().__init__()
        self.function = function

    def forward(self, z: Tensor) -> Tensor:
        return torch.complex(self.function(z.real), self.function(z.imag))


def from_peer(module: nn.Module) -> nn.Module:
    """Replace the layers that the examples use, in place. Their weights are drawn anew."""
    import complextorch.nn as peer

    if isinstance(module, ck.nn.Conv2d | ck.nn.ConvTranspose2d):
        sizes = module.in_channels, module.out_channels, module.kernel_size
        options = {
            "stride": module.stride,
            "padding": module.padding,
            "bias": module.bias is not None,
        }
        return getattr(peer, type(module).__name__)(*sizes, **options)
    if isinstance(module, ck.nn.Linear):
        return peer.Linear(module.in_features, module.out_features)
    if isinstance(module, ck.nn.BatchNorm2d):
        norm = peer.BatchNorm2d if module.whiten else peer.NaiveBatchNorm2d
        slope = getattr(module.activation, "negative_slope", None)
        activation = nn.ReLU() if slope is None else nn.LeakyReLU(slope)
        return nn.Sequential(norm(module.num_features), Split(activation))
    for name, child in module.named_children():
        setattr(module, name, from_peer(child))
    return module


def compare_steps(model: nn.Module, loss: Callable[[nn.Module], Tensor], turns: int) -> None:
    """Print the median time of forward, backward and Adam. The two networks take turns."""
    if importlib.util.find_spec("complextorch") is None:
        print("install complextorch to time the same network from its layers")
        return
    ours = copy.deepcopy(model).train()
    theirs = from_peer(copy.deepcopy(ours))
    optimizers = ck.optim.Adam(ours.parameters()), torch.optim.Adam(theirs.parameters())
    times: tuple[list[float], ...] = [], []
    for _ in range(turns + 1):
        for network, optimizer, found in zip((ours, theirs), optimizers, times, strict=True):
            start = time.perf_counter()
            optimizer.zero_grad()
            loss(network).backward()
            optimizer.step()
            found.append(time.perf_counter() - start)
    fast, slow = (1000 * statistics.median(found[1:]) for found in times)
    print(f"a step: {fast:.1f} ms, and {slow:.1f} ms with complextorch: {slow / fast:.1f}x")
