"""Split activations, which apply a real function f to each part: f(Re z) + i f(Im z)."""

from cplx_kernels._checks import finite
from cplx_kernels.activations import Activation, Unpacked

__all__ = ["GELU", "CReLU", "LeakyReLU", "Real", "Softshrink", "SplitSigmoid", "SplitTanh"]


class CReLU(Activation):
    """Split ReLU: max(Re z, 0) + i max(Im z, 0), elementwise.

    Args:
        inplace: write the result into the input, if that is complex. A fused one ignores it.

    Example:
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

    Args:
        negative_slope: the slope below 0.
        inplace: write the result into the input, if that is complex. A fused one ignores it.

    Example:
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


class GELU(Activation):
    """Split GELU: each part x becomes x Phi(x), where Phi is the normal distribution function.

    Args:
        approximate: only "none", the exact form.

    Example:
        >>> ck.nn.GELU()(torch.tensor([1 - 1j]))
        tensor([0.8413-0.1587j])
    """

    name = "gelu"

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        if approximate != "none":
            raise ValueError(f"approximate must be 'none', the exact form, but got {approximate!r}")


class SplitTanh(Activation):
    """tanh(Re z) + i tanh(Im z), elementwise. It is bounded, which `Tanh` is not.

    Example:
        >>> ck.nn.SplitTanh()(torch.tensor([1 - 2j]))
        tensor([0.7616-0.9640j])
    """

    name = "split_tanh"


class SplitSigmoid(Activation):
    """Split logistic sigmoid: each part x becomes 1 / (1 + exp(-x)).

    Example:
        >>> ck.nn.SplitSigmoid()(torch.tensor([1 + 0j]))
        tensor([0.7311+0.5000j])
    """

    name = "split_sigmoid"


class Softshrink(Activation):
    """Split soft shrinkage: each part moves toward 0 by `lambd`, and stops there.

    Args:
        lambd: how far a part moves. It must not be negative.

    Example:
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

    Example:
        >>> ck.nn.Real()(torch.tensor([3 + 4j]))
        tensor([3.])
    """

    name = "real"
