"""The MLP: a stack of fused complex layers, or its real twin."""

import copy
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Self

import torch
from torch import Tensor

import cplx_kernels as ck
from cplx_kernels._traits import as_module, unpack
from cplx_kernels.nn import Activation
from cplx_mlp import storage
from cplx_mlp.encoding import Encoding
from cplx_mlp.files import PathLike, write_whole
from cplx_mlp.twin import RealLinear


class MLP(torch.nn.Module):
    """A multi-layer perceptron: x -> activation(x @ weight.T + bias), layer after layer.

    It maps (..., sizes[0]) to (..., sizes[-1]).

    Args:
        sizes: input, hidden..., output.
        activation: None, a name or a module of `ck.nn`. Each hidden layer gets its own copy.
        output: the last layer's activation. "abs2" gives the logits of a complex classifier.
        bias, device: as for `torch.nn.Linear`.
        dtype: complex for the fused layers. A real dtype gives the real twin, which applies the
            activation on the real axis.

    Attributes:
        layers: the linear layers, each with its `.activation`.
        encoding: the input scaling and the labels or target scaling of a trained model, else None.
            It is saved with the model. `forward` does not apply it.

    Examples:
        >>> MLP([4, 8, 3], "relu", output="abs2")(torch.rand(5, 4)).shape
        torch.Size([5, 3])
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

    @classmethod
    def from_layers(cls, layers: Iterable[storage.Layer], encoding: Encoding | None = None) -> Self:
        """A model of these very layers, which are not copied. Nothing random is drawn.

        Args:
            layers: `ck.nn.Linear` layers, or those of a real twin. Each has its own activation,
                and reads as many values as the one before it gives.
            encoding: becomes the model's `encoding`.

        Examples:
            >>> first, last = ck.nn.Linear(4, 8, activation="tanh"), ck.nn.Linear(8, 2)
            >>> MLP.from_layers([first, last]).sizes
            [4, 8, 2]
        """
        layers = list(layers)
        if not layers:
            raise ValueError("there are no layers")
        if not any(all(isinstance(one, k) for one in layers) for k in (ck.nn.Linear, RealLinear)):
            kinds = sorted({f"{type(one).__module__}.{type(one).__name__}" for one in layers})
            raise TypeError(f"layers must all be ck.nn.Linear, or all a twin's, but got {kinds}")
        for i, (before, layer) in enumerate(itertools.pairwise(layers), 1):
            if before.out_features != layer.in_features:
                raise ValueError(f"layer {i} does not read as many values as layer {i - 1} gives")
        model = cls.__new__(cls)
        torch.nn.Module.__init__(model)
        model.layers = torch.nn.ModuleList(layers)
        model.encoding = encoding
        return model

    @property
    def sizes(self) -> list[int]:
        """The widths of the input, the hidden layers and the output."""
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
        """Write the model and its encoding to a safetensors file, whole or not at all.

        Args:
            path: the file, which is replaced if it exists.

        Examples:
            >>> MLP([4, 8, 3]).save("model.safetensors")
        """
        write_whole(path, self._bytes())

    def _check_encoding(self) -> None:
        if self.encoding is not None:
            self.encoding.check_sizes(self.sizes, self._linears[0].weight.dtype)

    def _bytes(self) -> bytes:
        self._check_encoding()  # Now, while the model is at hand: `load` would refuse the file.
        return storage.serialise(self._linears, self.encoding)

    @classmethod
    def load(cls, path: PathLike, *, device: torch.device | str | None = "cpu") -> Self:
        """Open what `save` wrote, in this or any earlier release. No code in the file is run.

        Args:
            path: the file.
            device: where the model is put.

        Examples:
            >>> MLP([4, 8, 3]).save("model.safetensors")
            >>> MLP.load("model.safetensors").sizes
            [4, 8, 3]
        """
        metadata, tensors = storage.read(path)
        try:
            model = cls.from_layers(*storage.restore(metadata, tensors))
            model._check_encoding()
        except KeyError as error:
            raise ValueError(f"{path} is damaged: it lacks {error}") from error
        except (ValueError, TypeError, RuntimeError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
        return model.to(device)


def _own(
    module: Activation | None, width: int, device: torch.device | str | None, dtype: torch.dtype
) -> Activation | None:
    """A layer's copy of the activation, with parameters on its device and at its precision."""
    if module is None:
        return None
    name, _, parameter = unpack(module)
    if parameter is not None and parameter.numel() not in (1, width):
        raise ValueError(
            f"the activation {name!r} has {parameter.numel()} features, but a layer has "
            f"{width} units; it needs 1 feature, or as many as each layer that takes it"
        )
    module = copy.deepcopy(module).to(torch.get_default_device() if device is None else device)
    if any(each.is_complex() for each in module.parameters()):
        return ck.cast(module, torch.promote_types(dtype, torch.complex64))
    return module.to(dtype.to_real())
