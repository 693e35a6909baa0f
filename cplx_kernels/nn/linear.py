"""Dense and grouped complex layers, with the activation fused in."""

import math

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike
from cplx_kernels._ops.product.functions import grouped_linear, linear
from cplx_kernels._runtime.checks import check_precision, layer_dtype
from cplx_kernels.nn._base import HoldsActivation, tensors_of
from cplx_kernels.nn.activations import as_module


class _FusedLayer(HoldsActivation):
    """What both layers hold: a weight (..., out, in), a bias (..., out) and an activation."""

    weight: torch.nn.Parameter
    bias: torch.nn.Parameter | None

    def __init__(
        self,
        shape: tuple[int, ...],
        bias: bool,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
        activation: ActivationLike,
        precision: str | None,
    ) -> None:
        super().__init__()
        dtype = layer_dtype(dtype)
        check_precision(precision)
        self.out_features, self.in_features = shape[-2:]
        self.precision = precision
        self.weight = torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", torch.nn.Parameter(self.weight.new_empty(shape[:-1])) if bias else None
        )
        self.activation = as_module(activation, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and bias as `torch.nn.Linear` does, to the bit."""
        if self.weight.numel():
            rows = self.weight if self.weight.dim() == 2 else self.weight.view(-1, self.in_features)
            torch.nn.init.kaiming_uniform_(rows, a=math.sqrt(5))
        if self.bias is not None:
            bound = 1 / math.sqrt(self.in_features) if self.in_features else 0
            torch.nn.init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        text = f"in_features={self.in_features}, out_features={self.out_features}"
        text += f", bias={self.bias is not None}"
        return text if self.precision is None else f"{text}, precision={self.precision!r}"


class Linear(_FusedLayer):
    """Computes activation(x @ weight.T + bias) in one kernel.

    It has the `state_dict` and the seeded initial values of a complex `torch.nn.Linear`. It is not
    a subclass of that, so a tool that rewrites torch's layers cannot drop the activation. The
    activation's module is kept in `.activation`. A fused one is not called, so put hooks on the
    layer.

    Args:
        in_features, out_features, bias: as for `torch.nn.Linear`.
        device, dtype: of the parameters. `dtype=None` means complex64.
        activation, precision: as for `ck.linear`. A name makes a new module with its defaults.

    Shape:
        (..., in_features), complex or real, to (..., out_features).

    Examples:
        >>> layer = ck.nn.Linear(20, 30, activation="relu")
        >>> layer(torch.randn(128, 20, dtype=torch.complex64)).shape
        torch.Size([128, 30])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        activation: ActivationLike = None,
        precision: str | None = None,
    ) -> None:
        super().__init__((out_features, in_features), bias, device, dtype, activation, precision)

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = tensors_of(self, "weight", "bias")
        return linear(input, weight, bias, self.activation, precision=self.precision)


class GroupedLinear(_FusedLayer):
    """A block-diagonal `Linear`. Group g computes activation(x[..., g, :] @ weight[g].T + bias[g]).

    Args:
        groups: the number of blocks.
        in_features, out_features: the sizes of one block.
        bias, device, dtype, activation, precision: as for `ck.nn.Linear`.

    Attributes:
        weight: (groups, out_features, in_features).
        bias: (groups, out_features), or None.

    Shape:
        (..., groups, in_features), complex or real, to (..., groups, out_features).

    Examples:
        >>> layer = ck.nn.GroupedLinear(4, 20, 30, activation="tanh")
        >>> layer(torch.randn(128, 4, 20, dtype=torch.complex64)).shape
        torch.Size([128, 4, 30])
    """

    def __init__(
        self,
        groups: int,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        activation: ActivationLike = None,
        precision: str | None = None,
    ) -> None:
        shape = (groups, out_features, in_features)
        super().__init__(shape, bias, device, dtype, activation, precision)
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return grouped_linear(
            input, self.weight, self.bias, self.activation, precision=self.precision
        )

    def extra_repr(self) -> str:
        return f"groups={self.groups}, {super().extra_repr()}"
