"""What we know of a library: its adapters, and how it stores a linear layer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cplx_kernels._adapt.stages.stage import Adapter


@dataclass(frozen=True)
class Layout:
    """One key names a complex tensor, and two name its parts. Weights are (out, in)."""

    layer: str
    weight: tuple[str, ...]
    bias: tuple[str, ...]
    #: A layer that adds its biases in each of four real products really adds (1 + i) times them.
    bias_factor: complex = 1
    #: Why only its checkpoints can be converted, if so.
    refusal: str = ""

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


class Library(NamedTuple):
    #: As `convert_state_dict` takes it.
    name: str
    #: The start of each class's full name, which the keys below leave out. "*." is any module.
    prefix: str
    adapters: Mapping[str, Adapter]
    layouts: tuple[Layout, ...] = ()
    #: The classes whose names go on like this are for complex tensors, known to us or not.
    complex_under: str | None = ""
