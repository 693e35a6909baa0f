"""The MLP: a stack of fused complex layers, or its real twin."""

import copy
import itertools
import operator
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

import cplx_kernels as ck
from cplx_kernels.activations import Activation
from cplx_kernels.nn.activations import as_module
from cplx_mlp import storage
from cplx_mlp.encoding import Encoding
from cplx_mlp.files import PathLike
from cplx_mlp.twin import RealLinear


class MLP(torch.nn.Module):
    """A multi-layer perceptron.

    Args:
        sizes: input, hidden..., output.
        activation: None, a name or a module of `ck.nn`. Each hidden layer gets its own copy.
        output: the last layer's activation. "abs2" gives the logits of a complex classifier.
        dtype: complex for the fused layers. A real dtype gives the real twin, which applies the
            activation on the real axis.

    Attributes:
        layers: the linear layers, each with its `.activation`.
        encoding: the input scaling and label names of a trained classifier, else None. It is
            saved with the model. `forward` does not apply it.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | Activation | None = "relu",
        *,
        output: str | Activation | None = None,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype = torch.complex64,
    ) -> None:
        super().__init__()
        sizes = [operator.index(size) for size in sizes]
        if len(sizes) < 2 or min(sizes) < 1:
            raise ValueError(f"sizes is {sizes}; input, hidden..., output are needed, all positive")
        if dtype not in storage.DTYPES.values():
            raise ValueError(f"dtype is {dtype}; one of {', '.join(storage.DTYPES)} is needed")
        hidden, last = as_module(activation), as_module(output)
        layer = ck.nn.Linear if dtype.is_complex else RealLinear
        self.layers = torch.nn.ModuleList(
            layer(n_in, n_out, bias, device, dtype, activation=_own(module, n_out, device, dtype))
            for (n_in, n_out), module in zip(
                itertools.pairwise(sizes), [*[hidden] * (len(sizes) - 2), last], strict=True
            )
        )
        self.encoding: Encoding | None = None

    @property
    def sizes(self) -> list[int]:
        shapes = [layer.weight.shape for layer in self._linears]
        return [shapes[0][1], *(shape[0] for shape in shapes)]

    @property
    def _linears(self) -> list[storage.Layer]:
        """`layers`, for the type checker."""
        return list(self.layers)  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x

    def save(self, path: PathLike) -> None:
        """Write a safetensors file, whole or not at all."""
        storage.write(path, self._linears, self.encoding)

    @classmethod
    def load(cls, path: PathLike, *, device: torch.device | str | None = "cpu") -> Self:
        """Open what `save` wrote, in this or any earlier release. No code in the file is run."""
        layers, encoding = storage.read(path)
        model = cls([1, 1], device="meta")
        model.layers = torch.nn.ModuleList(layers).to(device)
        model.encoding = encoding
        return model


def _own(
    module: Activation | None, width: int, device: torch.device | str | None, dtype: torch.dtype
) -> Activation | None:
    """A layer's copy of the activation, with parameters on its device and at its precision."""
    if module is None:
        return None
    for parameter in module.parameters():
        if parameter.numel() not in (1, width):
            raise ValueError(
                f"the activation {module.name!r} has {parameter.numel()} features, but a layer has "
                f"{width} units; it needs 1 feature, or as many as each layer that takes it"
            )
    device = torch.get_default_device() if device is None else device
    return copy.deepcopy(module).to(device, dtype.to_real())
