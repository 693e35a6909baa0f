"""The file format of a saved model: safetensors, with a description in its metadata.

Format 1. Tensors have their `state_dict` names. Complex ones are stored as real (..., 2) pairs,
since safetensors has no complex128. The metadata has `format`, `format_version`, and JSON under
`layers` and `encoding`.
"""

import json
from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

import cplx_kernels as ck
from cplx_kernels.activations import Activation, unpack
from cplx_kernels.nn.activations import as_module
from cplx_mlp.encoding import Encoding
from cplx_mlp.files import PathLike, write_whole
from cplx_mlp.twin import RealLinear

FORMAT, FORMAT_VERSION = "cplx-mlp", 1
DTYPES = {
    name: getattr(torch, name)
    for name in ("complex64", "complex128", "float32", "float64", "float16", "bfloat16")
}

Layer = ck.nn.Linear | RealLinear


def write(path: PathLike, layers: Sequence[Layer], encoding: Encoding | None) -> None:
    tensors: dict[str, Tensor | None] = {}
    described = []
    for i, layer in enumerate(layers):
        name, constants, parameter = unpack(layer.activation)
        tensors[f"layers.{i}.weight"] = layer.weight
        tensors[f"layers.{i}.bias"] = layer.bias
        tensors[f"layers.{i}.activation.bias"] = parameter
        described.append(
            {
                "dtype": str(layer.weight.dtype).removeprefix("torch."),
                "bias": layer.bias is not None,
                "activation": None if layer.activation is None else name,
                "constants": constants,
                "precision": getattr(layer, "precision", None),
            }
        )
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION)}
    metadata["layers"] = json.dumps(described)
    if encoding is not None:
        tensors |= {"encoding.shift": encoding.shift, "encoding.scale": encoding.scale}
        metadata["encoding"] = json.dumps({"labels": encoding.labels, "head": encoding.head})
    plain = {name: _plain(tensor) for name, tensor in tensors.items() if tensor is not None}
    write_whole(path, safetensors.torch.save(plain, metadata))


def read(path: PathLike) -> tuple[list[Layer], Encoding | None]:
    open(path, "rb").close()  # Python's errors name the file, and safetensors' do not.
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError(f"{path} is a safetensors file, but not one from MLP.save")
            if (version := metadata.get("format_version")) != str(FORMAT_VERSION):
                raise ValueError(
                    f"{path} has format version {version}, and this release reads up to "
                    f"{FORMAT_VERSION}: upgrade cplx-kernels"
                )
            # Cloned, so that the model does not change or crash when the file does.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated, or not a saved model ({error})") from error
    try:
        return _restore(metadata, tensors)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _plain(tensor: Tensor) -> Tensor:
    """A dense real copy. safetensors ignores a lazy conj, and refuses shared memory."""
    copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())
    return torch.view_as_real(copy) if copy.is_complex() else copy


def _restore(
    metadata: dict[str, str], tensors: dict[str, Tensor]
) -> tuple[list[Layer], Encoding | None]:
    layers: list[Layer] = []
    for i, described in enumerate(json.loads(metadata["layers"])):
        layer = _layer(described, tensors, f"layers.{i}")
        if layers and layers[-1].out_features != layer.in_features:
            raise ValueError(f"layer {i} does not read as many values as layer {i - 1} gives")
        layers.append(layer)
    if not layers:
        raise ValueError("it has no layers")
    if "encoding" not in metadata:
        return layers, None
    described = json.loads(metadata["encoding"])
    shift = tensors["encoding.shift"]
    shift = torch.view_as_complex(shift) if shift.ndim == 2 else shift
    labels = tuple(described["labels"])
    return layers, Encoding(shift, tensors["encoding.scale"], labels, described["head"])


def _layer(described: dict[str, Any], tensors: dict[str, Tensor], prefix: str) -> Layer:
    dtype = DTYPES[described["dtype"]]
    state = {key: tensors[f"{prefix}.{key}"] for key in ("weight", "bias")[: 1 + described["bias"]]}
    if dtype.is_complex:
        state = {key: torch.view_as_complex(pairs) for key, pairs in state.items()}
    activation: Activation | None = as_module(described["activation"])
    if isinstance(activation, ck.nn.ModReLU):
        state["activation.bias"] = tensors[f"{prefix}.activation.bias"]
        activation = ck.nn.ModReLU(len(state["activation.bias"]))
    elif activation is not None:
        activation = type(activation)(*described["constants"])
    n_out, n_in = state["weight"].shape
    # On the meta device nothing is drawn, so loading leaves the random state alone.
    shape = (n_in, n_out, described["bias"], "meta", dtype)
    layer: Layer = (
        ck.nn.Linear(*shape, activation=activation, precision=described["precision"])
        if dtype.is_complex
        else RealLinear(*shape, activation=activation)
    )
    layer.load_state_dict(state, assign=True)
    return layer
