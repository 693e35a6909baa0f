"""How each peer stores a linear layer. Weights are (out, in) in all of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """One key names a complex tensor; two name its real and imaginary parts."""

    source: str
    layer: str
    weight: tuple[str, ...]
    bias: tuple[str, ...]
    #: A layer that adds its biases in each of four real products really adds (1 + i) times them.
    bias_factor: complex = 1

    def merge(self, tensors: Mapping[str, Tensor]) -> tuple[Tensor, Tensor | None]:
        """The complex weight and the effective bias. What needs no change is returned as is."""
        weight = _join([tensors[key] for key in self.weight])
        if self.bias[0] not in tensors:
            return weight, None
        bias = _join([tensors[key] for key in self.bias])
        return weight, bias if self.bias_factor == 1 else bias * self.bias_factor

    def fault(self, tensors: Mapping[str, Tensor]) -> str | None:
        """Why these tensors, which hold no key but the layout's, are not a whole layer."""
        keys = self.weight + (self.bias if any(key in tensors for key in self.bias) else ())
        if missing := [key for key in keys if key not in tensors]:
            return f"{', '.join(missing)} is missing"
        shape = tensors[keys[0]].shape
        for key in keys:
            tensor, right = tensors[key], shape if key in self.weight else shape[:1]
            if tensor.shape != right:
                return f"{key} has shape {tuple(tensor.shape)} instead of {tuple(right)}"
            if not (tensor.is_complex() if len(self.weight) == 1 else tensor.is_floating_point()):
                return f"{key} is {tensor.dtype}"
        return None


def _join(parts: list[Tensor]) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    dtype = torch.promote_types(parts[0].dtype, torch.float32)
    return torch.complex(parts[0].to(dtype), parts[1].to(dtype))


_TORCHCOMPLEX = "torchcomplex.nn.modules.linear.Linear"

LAYOUTS = (
    Layout(
        "complexPyTorch",
        "complexPyTorch.complexLayers.ComplexLinear",
        ("fc_r.weight", "fc_i.weight"),
        ("fc_r.bias", "fc_i.bias"),
        1 + 1j,
    ),
    Layout(
        "cplxmodule",
        "cplxmodule.nn.modules.linear.CplxLinear",
        ("weight.real", "weight.imag"),
        ("bias.real", "bias.imag"),
    ),
    Layout(
        "complextorch",
        "complextorch.nn.modules.linear.Linear",
        ("linear.weight",),
        ("linear.bias",),
    ),
    Layout(
        "complextorch",
        "complextorch.nn.gauss.linear.Linear",
        ("linear_r.weight", "linear_i.weight"),
        ("bias_r", "bias_i"),
    ),
    Layout("torchcomplex", _TORCHCOMPLEX, ("weight",), ("bias",), 1 + 1j),
    Layout("torchcomplex", _TORCHCOMPLEX, ("weight.0", "weight.1"), ("bias.0", "bias.1"), 1 + 1j),
)
