"""Group, layer and RMS normalisation, with the activation fused in."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Self

import torch
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike
from cplx_kernels._ops.norm.checks import check_eps, check_groups
from cplx_kernels._ops.norm.functions import group_norm, layer_norm, rms_norm
from cplx_kernels._runtime.checks import layer_dtype
from cplx_kernels.nn._base import HoldsActivation, tensors_of
from cplx_kernels.nn.activations import as_module


def _as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return (shape,) if isinstance(shape, int | Integral) else tuple(shape)


class AffineNorm(HoldsActivation):
    """What the centring norms hold: a real scale and a complex shift for each feature."""

    weight: torch.nn.Parameter | None
    bias: torch.nn.Parameter | None

    def __init__(
        self,
        features: tuple[int, ...],
        eps: float,
        affine: bool,
        bias: bool,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
        whiten: bool,
        activation: ActivationLike,
    ) -> None:
        super().__init__()
        check_eps(eps)
        dtype = layer_dtype(dtype)
        self.eps = eps
        self.whiten = whiten
        weight = self._new_matrices(features, device, dtype)
        self.register_parameter("weight", torch.nn.Parameter(weight) if affine else None)
        shift = torch.empty(features, device=device, dtype=dtype)
        self.register_parameter("bias", torch.nn.Parameter(shift) if affine and bias else None)
        self.activation = as_module(activation, device, dtype)
        AffineNorm.reset_parameters(self)

    def _new_matrices(
        self, features: tuple[int, ...], device: torch.device | str | None, dtype: torch.dtype
    ) -> Tensor:
        shape = (*features, 2, 2) if self.whiten else (*features, 2)
        return torch.empty(shape, device=device, dtype=dtype.to_real())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`to(memory_format=...)` takes any tensor of four or five axes for a convolution's."""

        def keeping_the_layout(t: Tensor) -> Tensor:
            return fn(t.flatten()).view(t.shape).detach() if t.dim() in (4, 5) else fn(t)

        return super()._apply(keeping_the_layout, recurse)

    def _set_diagonal(self, matrices: Tensor, value: float) -> None:
        matrices = matrices.detach().zero_()
        (matrices.diagonal(0, -2, -1) if self.whiten else matrices).fill_(value)

    def reset_parameters(self) -> None:
        """Start with a scale of I / sqrt 2, under which the output's mean |z|^2 is 1."""
        if self.weight is not None:
            self._set_diagonal(self.weight, math.sqrt(0.5))
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return f"eps={self.eps}, bias={self.bias is not None}, whiten={self.whiten}"


class GroupNorm(AffineNorm):
    """Whitens each group of channels in each sample, then applies the activation.

    With each number as the vector of its two parts, and V as a group's 2x2 covariance:

        y = activation(weight (V + eps I)^(-1/2) (x - mean) + bias)

    Args:
        num_groups: how many groups of neighbouring channels there are. It must divide C.
        num_channels: C.
        eps, affine, bias: as in torch's group norm.
        device, dtype: of the parameters. `dtype=None` means complex64.
        whiten: False normalises the two parts separately, as two real norms do.
        activation: as for `ck.linear`. Its features are the channels.

    Attributes:
        weight: real, (C, 2, 2), starting at I / sqrt 2. With `whiten=False` it is (C, 2).
        bias: complex, (C,), starting at 0.

    Shape:
        (N, C, ...), complex or real. The output has the same.

    Examples:
        >>> norm = ck.nn.GroupNorm(2, 8, activation="relu")
        >>> norm(torch.randn(4, 8, 5, 5, dtype=torch.complex64)).shape
        torch.Size([4, 8, 5, 5])
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
        whiten: bool = True,
        activation: ActivationLike = None,
    ) -> None:
        check_groups(num_groups, num_channels)
        super().__init__((num_channels,), eps, affine, bias, device, dtype, whiten, activation)
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.affine = affine

    def forward(self, input: Tensor) -> Tensor:
        arguments = self.num_groups, self.weight, self.bias, self.eps
        return group_norm(input, *arguments, whiten=self.whiten, activation=self.activation)

    def extra_repr(self) -> str:
        sizes = f"{self.num_groups}, {self.num_channels}"
        return f"{sizes}, affine={self.affine}, {super().extra_repr()}"


class LayerNorm(AffineNorm):
    """Whitens each sample over its last axes, then applies the activation.

    With each number as the vector of its two parts, and V as a sample's 2x2 covariance:

        y = activation(weight (V + eps I)^(-1/2) (x - mean) + bias)

    Args:
        normalized_shape: the sizes of the axes that are normalised together.
        eps, elementwise_affine, bias: as in torch's layer norm.
        device, dtype: of the parameters. `dtype=None` means complex64.
        whiten: False normalises the two parts separately, as two real norms do.
        activation: as for `ck.linear`. Its features are the last axis.

    Attributes:
        weight: real, (*normalized_shape, 2, 2), starting at I / sqrt 2. With `whiten=False` it has
            one axis of 2.
        bias: complex, normalized_shape, starting at 0.

    Shape:
        (..., *normalized_shape), complex or real. The output has the same.

    Examples:
        >>> ck.nn.LayerNorm(16)(torch.randn(4, 10, 16, dtype=torch.complex64)).shape
        torch.Size([4, 10, 16])
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        whiten: bool = True,
        activation: ActivationLike = None,
    ) -> None:
        shape = _as_shape(normalized_shape)
        super().__init__(shape, eps, elementwise_affine, bias, device, dtype, whiten, activation)
        self.normalized_shape = shape
        self.elementwise_affine = elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        weight, bias, activation = tensors_of(self, "weight", "bias", "activation")
        arguments = self.normalized_shape, weight, bias, self.eps
        return layer_norm(input, *arguments, whiten=self.whiten, activation=activation)

    def extra_repr(self) -> str:
        affine = f"elementwise_affine={self.elementwise_affine}"
        return f"{self.normalized_shape}, {affine}, {super().extra_repr()}"


class RMSNorm(HoldsActivation):
    """Computes activation(weight x / sqrt(mean |x|^2 + eps)), with the mean over the last axes.

    It has the `state_dict` of `torch.nn.RMSNorm`, with a complex weight that starts at 1. Torch's
    own layer divides by the mean of x^2, which does not measure the size of complex numbers.

    Args:
        normalized_shape: the sizes of the axes that are normalised together.
        eps: None is the machine epsilon of the input's precision, as in torch.
        elementwise_affine: whether there is a weight.
        device, dtype: of the parameters. `dtype=None` means complex64.
        activation: as for `ck.linear`. Its features are the last axis.

    Shape:
        (..., *normalized_shape), complex or real. The output has the same.

    Examples:
        >>> ck.nn.RMSNorm(2)(torch.tensor([3 + 4j, 5j])).detach()
        tensor([0.6000+0.8000j, 0.0000+1.0000j])
    """

    weight: torch.nn.Parameter | None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        activation: ActivationLike = None,
    ) -> None:
        super().__init__()
        check_eps(eps or 0)
        dtype = layer_dtype(dtype)
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        weight = torch.nn.Parameter(torch.empty(self.normalized_shape, device=device, dtype=dtype))
        self.register_parameter("weight", weight if elementwise_affine else None)
        self.activation = as_module(activation, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            torch.nn.init.ones_(self.weight)

    def forward(self, input: Tensor) -> Tensor:
        shape = self.normalized_shape
        return rms_norm(input, shape, self.weight, self.eps, activation=self.activation)

    def extra_repr(self) -> str:
        affine = f"elementwise_affine={self.elementwise_affine}"
        return f"{self.normalized_shape}, eps={self.eps}, {affine}"
