"""What a fusion leaves in a model. Pickled models name these classes, so they must stay put."""

import functools

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels.activations import Activation, Unpacked
from cplx_kernels.nn.activations import ModReLU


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
        return input.clone() if self.copies and input.requires_grad else input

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
        owner, path = self._source
        return functools.reduce(getattr, path, owner)  # type: ignore[return-value]

    def borrowing_from(self, owner: Module) -> "BorrowedModReLU":
        return BorrowedModReLU(owner, ".".join(self._source[1]))

    def reset_parameters(self) -> None:
        """There are none here."""

    def _unpack(self) -> Unpacked:
        return self.name, (), self.bias.reshape(-1)
