"""Holomorphic activations, and the Gabor wavelet."""

import numbers
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from cplx_kernels._ops.activation.fusion import Activation, Unpacked
from cplx_kernels._runtime.checks import finite

__all__ = ["Gabor", "Identity", "LogCosh", "Sin", "Tanh"]

_NUMBERS: Any = (float, numbers.Real)  # The first is quicker to test for.


class Identity(Activation):
    """z, unchanged. Like `torch.nn.Identity`, it ignores any arguments.

    The input has any shape, and the output has the same. Its name as an `activation` is "identity".

    Examples:
        >>> ck.nn.Identity()(torch.tensor([3 + 4j]))
        tensor([3.+4.j])
    """

    name = "identity"

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()


class Tanh(Activation):
    """The holomorphic tanh z, elementwise. It has poles at i pi (n + 1/2).

    The input has any shape, and the output has the same. Its name as an `activation` is "tanh".

    Examples:
        >>> ck.nn.Tanh()(torch.tensor([1 + 1j]))
        tensor([1.0839+0.2718j])
    """

    name = "tanh"


class Sin(Activation):
    """The holomorphic sin z, elementwise. It grows as exp |Im z|.

    The input has any shape, and the output has the same. Its name as an `activation` is "sin".

    Examples:
        >>> ck.nn.Sin()(torch.tensor([1 + 1j]))
        tensor([1.2985+0.6350j])
    """

    name = "sin"


class LogCosh(Activation):
    """log cosh z, elementwise, on the principal branch. It is finite where cosh z overflows.

    The imaginary part lies in [-pi, pi]. The derivative is tanh z, with poles at i pi (n + 1/2).

    The input has any shape, and the output has the same. Its name as an `activation` is "log_cosh".

    Examples:
        >>> ck.nn.LogCosh()(torch.tensor([100 + 1j]))
        tensor([99.3069+1.j])
    """

    name = "log_cosh"


class Gabor(Activation):
    """The Gabor wavelet exp(i omega z - scale^2 |z|^2), elementwise.

    The input has any shape, and the output has the same. Its name as an `activation` is "gabor".

    Args:
        omega: the frequency of the wave.
        scale: the inverse width of its envelope.
        learnable: make both real parameters, `omega` and `scale`. Either can also be given as a
            `torch.nn.Parameter` of your own: one value, or one for each index of the last axis.
        device, dtype: of new parameters. A complex dtype stands for the real one of its parts.

    Examples:
        >>> ck.nn.Gabor(omega=2, scale=1)(torch.tensor([0.5]))
        tensor([0.4208+0.6553j])
    """

    name = "gabor"
    dim = -1
    learnable = False
    omega: Any
    scale: Any
    # Up to version 1, a given Parameter became a constant, and so had no key.
    _version = 2

    def __init__(
        self,
        omega: float | Parameter = 10.0,
        scale: float | Parameter = 10.0,
        *,
        learnable: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.learnable = learnable
        for name, value in (("omega", omega), ("scale", scale)):
            if isinstance(value, Parameter):
                if not value.is_floating_point() or (value.dim() > 1 and value.numel() > 1):
                    raise ValueError(
                        f"{name} must be a real scalar or vector, but is {value.dtype} with shape "
                        f"{list(value.shape)}"
                    )
            elif learnable:
                real_dtype = None if dtype is None else dtype.to_real()
                value = Parameter(
                    torch.tensor(finite(name, value), device=device, dtype=real_dtype)
                )
            else:
                value = finite(name, value)
            setattr(self, name, value)

    def _unpack(self) -> Unpacked:
        omega, scale = self.omega, self.scale
        if isinstance(omega, _NUMBERS) and isinstance(scale, _NUMBERS):
            return self.name, (omega, scale), None
        return self.name, (), (omega + 1j * scale).reshape(-1)

    @classmethod
    def _holding(cls, parameter: Tensor) -> Activation:
        omega, scale = (Parameter(p.squeeze(0).clone()) for p in (parameter.real, parameter.imag))
        return cls(omega, scale, learnable=True)

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *rest: Any) -> None:
        if metadata.get("version", 1) < 2 and not self.learnable:
            for name, parameter in self.named_parameters():
                state.setdefault(prefix + name, parameter)
        super()._load_from_state_dict(state, prefix, metadata, *rest)

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={value if isinstance(value, _NUMBERS) else 'learnable'}"
            for name, value in (("omega", self.omega), ("scale", self.scale))
        )
