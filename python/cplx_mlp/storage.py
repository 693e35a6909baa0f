"""The file format of a saved model: safetensors, with a description in its metadata.

Format 1. A layer's tensors are `layers.N.weight`, `.bias` and, for its activation's parameter,
`.activation.bias` if that is real and `.activation.parameter` if it is complex. Complex tensors are
stored as real (..., 2) pairs, since safetensors has no complex128. The metadata has `format`,
`format_version`, JSON under `layers` and `encoding`, and a `checksum` of all the rest. Files of
release 0.1.0 have no checksum, and no `layout` in their encoding.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

import cplx_kernels as ck
from cplx_kernels._traits import from_unpacked, row_of, unpack
from cplx_mlp.encoding import Encoding, Layout, Scaling
from cplx_mlp.files import PathLike
from cplx_mlp.twin import RealLinear

FORMAT, FORMAT_VERSION = "cplx-mlp", 1
DTYPES = {
    name: getattr(torch, name)
    for name in ("complex64", "complex128", "float32", "float64", "float16", "bfloat16")
}

Layer = ck.nn.Linear | RealLinear


def serialise(layers: Sequence[Layer], encoding: Encoding | None) -> bytes:
    tensors: dict[str, Tensor | None] = {}
    described = []
    for i, layer in enumerate(layers):
        name, constants, parameter = unpack(layer.activation)
        paired = parameter is not None and parameter.is_complex()
        tensors[f"layers.{i}.weight"] = layer.weight
        tensors[f"layers.{i}.bias"] = layer.bias
        tensors[f"layers.{i}.activation.{'parameter' if paired else 'bias'}"] = parameter
        described.append(
            {
                "dtype": str(layer.weight.dtype).removeprefix("torch."),
                "bias": layer.bias is not None,
                "activation": None if layer.activation is None else name,
                # With an empty list, release 0.1.0 would take a learnt Gabor for the default one.
                "constants": None if paired else constants,
                "precision": getattr(layer, "precision", None),
            }
        )
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION)}
    metadata["layers"] = json.dumps(described)
    if encoding is not None:
        for prefix, scaling in (("encoding", encoding), ("encoding.targets", encoding.targets)):
            if scaling is not None:
                tensors |= {f"{prefix}.shift": scaling.shift, f"{prefix}.scale": scaling.scale}
        layout = encoding.layout._asdict()
        metadata["encoding"] = json.dumps(
            {"labels": encoding.labels, "head": encoding.head, "layout": layout}
        )
    plain = {name: _plain(tensor) for name, tensor in tensors.items() if tensor is not None}
    return safetensors.torch.save(plain, metadata | {"checksum": _checksum(metadata, plain)})


def read(path: PathLike) -> tuple[dict[str, str], dict[str, Tensor]]:
    """The metadata and the tensors of a file that is whole, and in a format that is known."""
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
    if "checksum" in metadata and metadata.pop("checksum") != _checksum(metadata, tensors):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum")
    return metadata, tensors


def restore(
    metadata: dict[str, str], tensors: dict[str, Tensor]
) -> tuple[list[Layer], Encoding | None]:
    layers = [
        _layer(described, tensors, f"layers.{i}")
        for i, described in enumerate(json.loads(metadata["layers"]))
    ]
    if "encoding" not in metadata:
        return layers, None

    def scaling(prefix: str) -> tuple[Tensor, Tensor]:
        shift = tensors[f"{prefix}.shift"]
        return torch.view_as_complex(shift) if shift.ndim == 2 else shift, tensors[
            f"{prefix}.scale"
        ]

    described = json.loads(metadata["encoding"])
    labels, head = tuple(described["labels"]), described["head"]
    targets = Scaling(*scaling("encoding.targets")) if head == "linear" else None
    layout: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in described.get("layout", {}).items()
    }
    return layers, Encoding(*scaling("encoding"), labels, head, targets, Layout(**layout))


def linear(
    state: dict[str, Tensor], activation: ck.nn.Activation | None, precision: str | None
) -> Layer:
    """A layer that holds these tensors: a fused one if they are complex, and else a twin's."""
    weight = state["weight"]
    n_out, n_in = weight.shape
    # On the meta device nothing is drawn, so the random state is left alone.
    shape = (n_in, n_out, "bias" in state, "meta", weight.dtype)
    layer: Layer = (
        ck.nn.Linear(*shape, precision=precision) if weight.is_complex() else RealLinear(*shape)
    )
    layer.load_state_dict(state, assign=True)
    layer.activation = activation
    return layer


def _plain(tensor: Tensor) -> Tensor:
    """A dense real copy. safetensors ignores a lazy conj, and refuses shared memory."""
    copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())
    return torch.view_as_real(copy) if copy.is_complex() else copy


def _checksum(metadata: dict[str, str], tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return f"sha256:{digest.hexdigest()}"


def _layer(described: dict[str, Any], tensors: dict[str, Tensor], prefix: str) -> Layer:
    state = {key: tensors[f"{prefix}.{key}"] for key in ("weight", "bias")[: 1 + described["bias"]]}
    if DTYPES[described["dtype"]].is_complex:
        state = {key: torch.view_as_complex(pairs) for key, pairs in state.items()}
    name, constants = described["activation"], described["constants"]
    parameter = None
    if constants is None:
        parameter = torch.view_as_complex(tensors[f"{prefix}.activation.parameter"])
    elif name is not None and row_of(name).learnable:
        parameter = tensors[f"{prefix}.activation.bias"]
    activation = None if name is None else from_unpacked(name, constants or (), parameter)
    return linear(state, activation, described["precision"])
