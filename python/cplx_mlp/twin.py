"""The layer of a real twin: torch's `Linear`, then a complex activation on the real axis."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from cplx_kernels.activations import Activation, unpack

# Real functions that spare the detour through complex numbers. They take the constants last.
_ON_REAL_AXIS: dict[str, Callable[..., Tensor]] = {
    "identity": lambda z: z,
    "real": lambda z: z,
    "tanh": torch.tanh,
    "split_tanh": torch.tanh,
    "split_sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "cardioid": torch.relu,
    "zrelu": torch.relu,  # It is 0 on the axis itself; this is its limit from above.
    "leaky_relu": F.leaky_relu,
    "gelu": F.gelu,
    "softshrink": F.softshrink,
    "abs": torch.abs,
    "abs2": torch.square,
}


class RealLinear(torch.nn.Linear):
    """Re activation(x @ weight.T + bias), with real weights."""

    activation: Activation | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        activation: Activation | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation

    def forward(self, input: Tensor) -> Tensor:
        if input.is_complex():
            raise TypeError(
                f"x is {input.dtype}, but a real model needs real input: "
                "pass torch.view_as_real(x).flatten(-2)"
            )
        z = super().forward(input)
        if self.activation is None:
            return z
        name, constants, _ = unpack(self.activation)
        if name in _ON_REAL_AXIS:
            return _ON_REAL_AXIS[name](z, *constants)
        return self.activation(z).real
