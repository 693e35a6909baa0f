"""Holomorphic activations, and the Gabor wavelet."""

from cplx_kernels._checks import finite
from cplx_kernels.activations import Activation, Unpacked

__all__ = ["Gabor", "Identity", "Tanh"]


class Identity(Activation):
    """z, unchanged. Like `torch.nn.Identity`, it ignores any arguments.

    Example:
        >>> ck.nn.Identity()(torch.tensor([3 + 4j]))
        tensor([3.+4.j])
    """

    name = "identity"

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()


class Tanh(Activation):
    """The holomorphic tanh z, elementwise. It has poles at i pi (n + 1/2).

    Example:
        >>> ck.nn.Tanh()(torch.tensor([1 + 1j]))
        tensor([1.0839+0.2718j])
    """

    name = "tanh"


class Gabor(Activation):
    """The Gabor wavelet exp(i omega z - scale^2 |z|^2), elementwise.

    Args:
        omega: the frequency of the wave.
        scale: the inverse width of its envelope.

    Example:
        >>> ck.nn.Gabor(omega=2, scale=1)(torch.tensor([0.5]))
        tensor([0.4208+0.6553j])
    """

    name = "gabor"

    def __init__(self, omega: float = 10.0, scale: float = 10.0) -> None:
        super().__init__()
        self.omega = finite("omega", omega)
        self.scale = finite("scale", scale)

    def _unpack(self) -> Unpacked:
        return self.name, (self.omega, self.scale), None

    def extra_repr(self) -> str:
        return f"omega={self.omega}, scale={self.scale}"
