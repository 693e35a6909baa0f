"""The layer of a real twin: torch's `Linear`, then a complex activation on the real axis."""

import torch
from torch import Tensor

from cplx_kernels._traits import row_of, unpack
from cplx_kernels.nn import Activation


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
        name, constants, parameter = unpack(self.activation)
        if parameter is None and (function := row_of(name).on_real_axis):
            return function(z, *constants)
        # In a matrix the features are on axis 1 and on the last, whichever the module expects.
        return self.activation(z.reshape(-1, self.out_features)).real.reshape(z.shape)
