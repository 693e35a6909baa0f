"""Activations that depend on the modulus r = |z| alone, or change only that."""

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import Activation, Unpacked
from cplx_kernels._runtime.checks import finite

__all__ = ["Abs", "Abs2", "Gaussian", "Lorentzian", "ModReLU", "OddRational"]


class Abs(Activation):
    """|z|, elementwise, as a real tensor.

    The input has any shape, and the output has the same. Its name as an `activation` is "abs".

    Examples:
        >>> ck.nn.Abs()(torch.tensor([3 + 4j]))
        tensor([5.])
    """

    name = "abs"


class Abs2(Activation):
    """|z|^2, elementwise, as a real tensor.

    The input has any shape, and the output has the same. Its name as an `activation` is "abs2".

    Examples:
        >>> ck.nn.Abs2()(torch.tensor([3 + 4j]))
        tensor([25.])
    """

    name = "abs2"


class Gaussian(Activation):
    """exp(-|z|^2), elementwise, as a real tensor.

    The input has any shape, and the output has the same. Its name as an `activation` is "gaussian".

    Examples:
        >>> ck.nn.Gaussian()(torch.tensor([1j]))
        tensor([0.3679])
    """

    name = "gaussian"


class Lorentzian(Activation):
    """1 / (1 + |z|^2), elementwise, as a real tensor.

    The input has any shape, and the output has the same. Its name as an `activation` is
    "lorentzian".

    Examples:
        >>> ck.nn.Lorentzian()(torch.tensor([1j]))
        tensor([0.5000])
    """

    name = "lorentzian"


class OddRational(Activation):
    """z / (1 + |z|^2), elementwise.

    The input has any shape, and the output has the same. Its name as an `activation` is
    "odd_rational".

    Examples:
        >>> ck.nn.OddRational()(torch.tensor([1 + 1j]))
        tensor([0.3333+0.3333j])
    """

    name = "odd_rational"


class ModReLU(Activation):
    """relu(|z| + bias) z / |z|, elementwise, and 0 at 0. The bias is real and learnable.

    The input has any shape, and the output has the same. Its name as an `activation` is "modrelu".

    Args:
        num_features: 1 for one bias, or the size of axis `dim` for a bias for each feature.
        bias: its initial value.
        device, dtype: of the bias. A complex dtype stands for the real one of its parts.
        dim: the axis of the features. A fused one uses the layer's output features instead.

    Examples:
        >>> ck.nn.ModReLU(bias=-1.0)(torch.tensor([3 + 4j, 0.5j])).detach()
        tensor([2.4000+3.2000j, 0.0000+0.0000j])
    """

    name = "modrelu"
    dim = -1

    def __init__(
        self,
        num_features: int = 1,
        bias: float = 0.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        dim: int = -1,
    ) -> None:
        super().__init__()
        if num_features < 1:
            raise ValueError(f"num_features must be at least 1, but got {num_features}")
        self.num_features = num_features
        self.initial_bias = finite("bias", bias)
        self.dim = dim
        real_dtype = None if dtype is None else dtype.to_real()
        self.bias = torch.nn.Parameter(torch.empty(num_features, device=device, dtype=real_dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.constant_(self.bias, self.initial_bias)

    def _unpack(self) -> Unpacked:
        return self.name, (), self.bias

    @classmethod
    def _holding(cls, parameter: Tensor) -> Activation:
        module = cls(len(parameter))
        module.bias = torch.nn.Parameter(parameter)
        return module

    def extra_repr(self) -> str:
        return f"num_features={self.num_features}" + f", dim={self.dim}" * (self.dim != -1)
