"""Split activations, which apply a real function f to each part: f(Re z) + i f(Im z)."""

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import Activation, Unpacked
from cplx_kernels._runtime.checks import finite

__all__ = [
    "GELU",
    "CReLU",
    "LeakyReLU",
    "PReLU",
    "Real",
    "SiLU",
    "Softshrink",
    "SplitSigmoid",
    "SplitTanh",
]


class CReLU(Activation):
    """Split ReLU: max(Re z, 0) + i max(Im z, 0), elementwise.

    The input has any shape, and the output has the same. Its name as an `activation` is "relu".

    Args:
        inplace: write the result into the input, if that is complex. A fused one ignores it.

    Examples:
        >>> ck.nn.CReLU()(torch.tensor([1 - 2j, -3 + 4j]))
        tensor([1.+0.j, 0.+4.j])
    """

    name = "relu"

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        return "inplace=True" * self.inplace


class LeakyReLU(Activation):
    """Split leaky ReLU: each part x becomes x if it is positive, else negative_slope * x.

    The input has any shape, and the output has the same. Its name as an `activation` is
    "leaky_relu".

    Args:
        negative_slope: the slope below 0.
        inplace: write the result into the input, if that is complex. A fused one ignores it.

    Examples:
        >>> ck.nn.LeakyReLU(0.5)(torch.tensor([1 - 2j]))
        tensor([1.-1.j])
    """

    name = "leaky_relu"

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope = finite("negative_slope", negative_slope)
        self.inplace = inplace

    def _unpack(self) -> Unpacked:
        return self.name, (self.negative_slope,), None

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}" + ", inplace=True" * self.inplace


class PReLU(Activation):
    """Split PReLU: a part x becomes x if it is positive, else a x, with a learnable slope a.

    `weight` is complex, of shape (num_parameters,). Its real part holds the slopes of Re z, and its
    imaginary part those of Im z.

    The input has any shape, and the output has the same. Its name as an `activation` is "prelu".

    Args:
        num_parameters: 1 for one pair of slopes, or the size of axis `dim` for one a channel.
        init: the initial value of every slope.
        device, dtype: of the weight. A real dtype stands for the complex one of that width.
        dim: the axis of the channels. A fused one uses the layer's output features instead.

    Examples:
        >>> ck.nn.PReLU()(torch.tensor([1 - 4j, -8 + 1j])).detach()
        tensor([ 1.-1.j, -2.+1.j])
    """

    name = "prelu"
    dim = 1

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        dim: int = 1,
    ) -> None:
        super().__init__()
        if num_parameters < 1:
            raise ValueError(f"num_parameters must be at least 1, but got {num_parameters}")
        self.num_parameters = num_parameters
        self.init = finite("init", init)
        self.dim = dim
        dtype = torch.promote_types(dtype or torch.complex64, torch.complex64)
        self.weight = torch.nn.Parameter(torch.empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.weight.fill_(complex(self.init, self.init))

    def _unpack(self) -> Unpacked:
        return self.name, (), self.weight

    @classmethod
    def _holding(cls, parameter: Tensor) -> Activation:
        module = cls(len(parameter))
        module.weight = torch.nn.Parameter(parameter)
        return module

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}" + f", dim={self.dim}" * (self.dim != 1)


class GELU(Activation):
    """Split GELU: each part x becomes x Phi(x), where Phi is the normal distribution function.

    The input has any shape, and the output has the same. Its name as an `activation` is "gelu".

    Args:
        approximate: only "none", the exact form.

    Examples:
        >>> ck.nn.GELU()(torch.tensor([1 - 1j]))
        tensor([0.8413-0.1587j])
    """

    name = "gelu"

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        if approximate != "none":
            raise ValueError(f"approximate must be 'none', the exact form, but got {approximate!r}")


class SiLU(Activation):
    """Split SiLU: each part x becomes x / (1 + exp(-x)).

    The input has any shape, and the output has the same. Its name as an `activation` is "silu".

    Args:
        inplace: write the result into the input.

    Examples:
        >>> ck.nn.SiLU()(torch.tensor([1 - 1j]))
        tensor([0.7311-0.2689j])
    """

    name = "silu"

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        return "inplace=True" * self.inplace


class SplitTanh(Activation):
    """tanh(Re z) + i tanh(Im z), elementwise. It is bounded, which `Tanh` is not.

    The input has any shape, and the output has the same. Its name as an `activation` is
    "split_tanh".

    Examples:
        >>> ck.nn.SplitTanh()(torch.tensor([1 - 2j]))
        tensor([0.7616-0.9640j])
    """

    name = "split_tanh"


class SplitSigmoid(Activation):
    """Split logistic sigmoid: each part x becomes 1 / (1 + exp(-x)).

    The input has any shape, and the output has the same. Its name as an `activation` is
    "split_sigmoid".

    Examples:
        >>> ck.nn.SplitSigmoid()(torch.tensor([1 + 0j]))
        tensor([0.7311+0.5000j])
    """

    name = "split_sigmoid"


class Softshrink(Activation):
    """Split soft shrinkage: each part moves toward 0 by `lambd`, and stops there.

    The input has any shape, and the output has the same. Its name as an `activation` is
    "softshrink".

    Args:
        lambd: how far a part moves. It must not be negative.

    Examples:
        >>> ck.nn.Softshrink(1.0)(torch.tensor([3 - 0.5j]))
        tensor([2.+0.j])
    """

    name = "softshrink"

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        if lambd < 0:
            raise ValueError(f"lambd must not be negative, but got {lambd}")
        self.lambd = finite("lambd", lambd)

    def _unpack(self) -> Unpacked:
        return self.name, (self.lambd,), None

    def extra_repr(self) -> str:
        return f"lambd={self.lambd}"


class Real(Activation):
    """Re z, elementwise, as a real tensor. Fused, it halves the arithmetic of the product.

    The input has any shape, and the output has the same. Its name as an `activation` is "real".

    Examples:
        >>> ck.nn.Real()(torch.tensor([3 + 4j]))
        tensor([3.])
    """

    name = "real"
