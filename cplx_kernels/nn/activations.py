"""A module for each activation. Below, r = |z|, and "split f" is f(Re z) + i f(Im z)."""

import math
from collections.abc import Sequence

import torch

from cplx_kernels.activations import Activation, Unpacked, row_of, unpack


def _finite(name: str, value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, but got {value}")
    return float(value)


class Identity(Activation):
    """z, unchanged."""

    name = "identity"


class Tanh(Activation):
    """The holomorphic tanh z, with poles at i pi (n + 1/2)."""

    name = "tanh"


class CReLU(Activation):
    """Split ReLU."""

    name = "relu"


class Abs2(Activation):
    """r^2, as a real tensor."""

    name = "abs2"


class Abs(Activation):
    """r, as a real tensor."""

    name = "abs"


class Real(Activation):
    """Re z, as a real tensor. Fused, it halves the arithmetic of the product."""

    name = "real"


class GELU(Activation):
    """Split GELU, in its exact form."""

    name = "gelu"


class SplitTanh(Activation):
    """Split tanh."""

    name = "split_tanh"


class SplitSigmoid(Activation):
    """Split logistic sigmoid."""

    name = "split_sigmoid"


class ZReLU(Activation):
    """z in the open first quadrant, else 0."""

    name = "zrelu"


class Cardioid(Activation):
    """z (1 + cos arg z) / 2."""

    name = "cardioid"


class Gaussian(Activation):
    """exp(-r^2), as a real tensor."""

    name = "gaussian"


class Lorentzian(Activation):
    """1 / (1 + r^2), as a real tensor."""

    name = "lorentzian"


class OddRational(Activation):
    """z / (1 + r^2)."""

    name = "odd_rational"


class LeakyReLU(Activation):
    """Split leaky ReLU."""

    name = "leaky_relu"

    def __init__(self, negative_slope: float = 0.01) -> None:
        super().__init__()
        self.negative_slope = _finite("negative_slope", negative_slope)

    def _unpack(self) -> Unpacked:
        return self.name, (self.negative_slope,), None

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}"


class Softshrink(Activation):
    """Split soft shrinkage: each part moves toward 0 by `lambd`, and stops there."""

    name = "softshrink"

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        if lambd < 0:
            raise ValueError(f"lambd must not be negative, but got {lambd}")
        self.lambd = _finite("lambd", lambd)

    def _unpack(self) -> Unpacked:
        return self.name, (self.lambd,), None

    def extra_repr(self) -> str:
        return f"lambd={self.lambd}"


class Gabor(Activation):
    """The Gabor wavelet exp(i omega z - scale^2 r^2)."""

    name = "gabor"

    def __init__(self, omega: float = 10.0, scale: float = 10.0) -> None:
        super().__init__()
        self.omega = _finite("omega", omega)
        self.scale = _finite("scale", scale)

    def _unpack(self) -> Unpacked:
        return self.name, (self.omega, self.scale), None

    def extra_repr(self) -> str:
        return f"omega={self.omega}, scale={self.scale}"


class ModReLU(Activation):
    """relu(r + bias) z / r, and 0 at 0. The learnable bias is one, or one a feature (last axis)."""

    name = "modrelu"

    def __init__(
        self,
        num_features: int = 1,
        bias: float = 0.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if num_features < 1:
            raise ValueError(f"num_features must be at least 1, but got {num_features}")
        self.num_features = num_features
        self.initial_bias = _finite("bias", bias)
        real_dtype = None if dtype is None else dtype.to_real()
        self.bias = torch.nn.Parameter(torch.empty(num_features, device=device, dtype=real_dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.constant_(self.bias, self.initial_bias)

    def _unpack(self) -> Unpacked:
        return self.name, (), self.bias

    @classmethod
    def _holding(cls, parameter: torch.Tensor) -> Activation:
        module = cls(len(parameter))
        module.bias.data = parameter
        return module

    def extra_repr(self) -> str:
        return f"num_features={self.num_features}"


_MODULES = {module.name: module for module in Activation.__subclasses__()}


def as_module(
    activation: str | Activation | None,
    device: torch.device | str | None = None,
    dtype: torch.dtype | None = None,
) -> Activation | None:
    """The module that an `activation` argument stands for. A name makes a new one."""
    if not isinstance(activation, str):
        unpack(activation)
        return activation
    if row_of(activation).learnable:
        return _MODULES[activation](device=device, dtype=dtype)
    return _MODULES[activation]()


def from_unpacked(
    name: str, constants: Sequence[float], parameter: torch.Tensor | None
) -> Activation:
    """The inverse of `unpack`. The new module's parameters have the given values and dtype."""
    if parameter is None:
        return _MODULES[name](*constants)
    return _MODULES[name]._holding(parameter.detach())  # type: ignore[attr-defined]
