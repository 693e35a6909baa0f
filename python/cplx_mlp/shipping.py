"""A trained model as one ONNX file, from raw samples to its answers."""

import importlib.util
import json

import torch
from torch import Tensor

import cplx_kernels as ck
from cplx_mlp import heads
from cplx_mlp.encoding import Encoding
from cplx_mlp.model import MLP


def check_installed() -> None:
    if missing := [name for name in ("onnx", "onnxscript") if not importlib.util.find_spec(name)]:
        raise ValueError(
            f"export needs {' and '.join(missing)}; install with: pip install 'cplx-kernels[onnx]'"
        )


class _Whole(torch.nn.Module):
    """The network between its two scalings. Complex samples and targets are (re, im) pairs."""

    def __init__(self, network: MLP, encoding: Encoding) -> None:
        super().__init__()
        self.network, self.head = network, encoding.head
        self.dtype = network._linears[0].weight.dtype
        self.pairs = encoding.shift.is_complex()
        # As two numbers, the shift keeps a small signal on a large offset with no doubles.
        shift, single = _as_pairs(encoding.shift), self.dtype.to_real()
        self.shift = shift.to(single)
        self.rest = (shift - self.shift).to(single)
        self.scale = _spread(encoding.scale, shift).to(single)
        self.target_shift = self.target_scale = None
        if encoding.targets:
            self.target_shift = _as_pairs(encoding.targets.shift).to(single)
            self.target_scale = _spread(encoding.targets.scale, self.target_shift).to(single)

    def forward(self, x: Tensor) -> Tensor:
        x = (x.reshape(-1, *self.shift.shape) - self.shift - self.rest) / self.scale
        if self.pairs:
            x = torch.view_as_complex(x) if self.dtype.is_complex else x.flatten(1)
        y = self.network(x)
        if self.target_shift is None or self.target_scale is None:
            return heads.probabilities(y, self.head)
        return (
            _as_pairs(y).reshape(-1, *self.target_shift.shape) * self.target_scale
            + self.target_shift
        )


def _as_pairs(x: Tensor) -> Tensor:
    return torch.view_as_real(x) if x.is_complex() else x


def _spread(scale: Tensor, shift: Tensor) -> Tensor:
    return scale.reshape(-1, *[1] * (shift.ndim - 1))


def to_onnx(network: MLP, encoding: Encoding) -> bytes:
    whole = _Whole(network, encoding).eval()
    shape = *encoding.sample_shape, *[2] * whole.pairs
    example = (whole.shift + whole.scale / 2).reshape(shape).expand(2, *shape)
    batch = ({0: torch.export.Dim("samples")},)
    program = torch.onnx.export(
        ck.to_real(whole, (example,), dynamic_shapes=batch),
        dynamic_shapes=batch,
        input_names=["x"],
        output_names=["targets" if encoding.targets else "probabilities"],
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    program.model.metadata_props["labels"] = json.dumps(encoding.labels)
    if encoding.layout.columns:
        program.model.metadata_props["columns"] = json.dumps(encoding.layout.columns)
    return program.model_proto.SerializeToString()
