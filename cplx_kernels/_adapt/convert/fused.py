"""What a fusion leaves in a model. Pickled models name these classes."""

import functools

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels._ops.activation.fusion import Activation, Unpacked
from cplx_kernels.nn.activations import ModReLU


@torch.fx.wrap
def _copy_if_trained(tensor: Tensor) -> Tensor:
    return tensor.clone() if tensor.requires_grad else tensor


class FusedAway(torch.nn.Identity):
    """Holds the place and the parameters of an activation that the layer before it now applies."""

    def __init__(self, old: Module, *, copies: bool) -> None:
        super().__init__()
        self.training = old.training
        #: The layer's backward reads its output, so whoever may edit that in place gets a copy.
        self.copies = copies
        self.was = type(old).__name__
        if old.state_dict():
            self._parameters, self._buffers = old._parameters, old._buffers
            self._modules.update(old._modules)

    def forward(self, input: Tensor) -> Tensor:
        return _copy_if_trained(input) if self.copies else input

    def extra_repr(self) -> str:
        return self.was


class BorrowedModReLU(ModReLU):
    """A modReLU whose bias is registered in another module, and so keeps its key."""

    def __init__(self, owner: Module, key: str) -> None:
        Activation.__init__(self)
        self._source = (owner, key.split("."))  # in a tuple, the owner does not become a child
        self.num_features = self.bias.numel()

    @property
    def bias(self) -> Tensor:  # type: ignore[override]
        top, path = self._source
        owner = functools.reduce(getattr, path[:-1], top)
        # Hugging Face's offloading brings a parameter back only while its owner is being called.
        if (offloading := getattr(owner, "_hf_hook", None)) is None:
            return getattr(owner, path[-1])
        offloading.pre_forward(owner)
        bias = getattr(owner, path[-1])
        offloading.post_forward(owner, None)
        return bias

    def borrowing_from(self, owner: Module) -> "BorrowedModReLU":
        return BorrowedModReLU(owner, ".".join(self._source[1]))

    def reset_parameters(self) -> None:
        """There are none here."""

    def _unpack(self) -> Unpacked:
        return self.name, (), self.bias.reshape(-1)


torch.serialization.add_safe_globals([FusedAway, BorrowedModReLU])
