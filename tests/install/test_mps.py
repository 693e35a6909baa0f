"""Apple's GPUs have no float64, so no layer may ask for it there.

Torch's own fake tensors cannot be indexed or differentiated on a device that its build lacks. These
fakes are meta tensors that tell Python that they are on MPS.
"""

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.nn.activations import as_module

MPS = torch.device("mps")
ANSWERS = {Tensor.device.__get__: MPS, Tensor.is_mps.__get__: True, Tensor.is_meta.__get__: False}


class Disguise(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in ANSWERS and args[0].is_meta:
            return ANSWERS[function]
        args, kwargs = tree_map(
            lambda a: "meta" if isinstance(a, torch.device) and a == MPS else a,
            (args, kwargs or {}),
        )
        return function(*args, **kwargs)


class SinglePrecision(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert op.namespace != "cplx_kernels"
        result = op(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor) and tensor.is_meta:
                assert tensor.dtype not in (torch.float64, torch.complex128), f"{op} is in double"
        return result


def layers():
    """Each layer, and the shapes of its inputs."""
    nn = ck.nn
    for axes in (1, 2, 3):
        for kind, arguments in {
            "Conv": (4, 4, 3),
            "ConvTranspose": (4, 4, 3),
            "BatchNorm": (4,),
            "MaxPool": (2,),
            "AvgPool": (2,),
            "AdaptiveAvgPool": (2,),
            "Dropout": (),
        }.items():
            yield getattr(nn, f"{kind}{axes}d")(*arguments), [(2, 4, *[6] * axes)]
    for layer in (
        nn.Linear(4, 4, activation="modrelu"),
        nn.GroupedLinear(4, 4, 4),
        nn.GroupNorm(2, 4),
        nn.LayerNorm(4),
        nn.RMSNorm(4),
        nn.SyncBatchNorm(4),
        nn.Dropout(),
        nn.Upsample(scale_factor=2, mode="linear"),
        *map(as_module, ACTIVATIONS),
    ):
        yield layer, [(2, 4, 4)]
    yield nn.MSELoss(), [(2, 4)] * 2
    yield nn.MultiheadAttention(4, 2), [(3, 2, 4)] * 3
    yield ck.matmul, [(2, 4, 4)] * 2
    yield ck.modewise_linear, [(2, 4, 5), (4, 3, 5)]


def step(layer, shapes):
    inputs = [torch.empty(s, dtype=torch.complex64, device="meta").requires_grad_() for s in shapes]
    with Disguise(), SinglePrecision():
        tree_leaves(layer(*inputs))[0].abs().sum().backward()


@pytest.mark.parametrize(
    ("layer", "shapes"), list(layers()), ids=lambda v: getattr(v, "__name__", type(v).__name__)
)
def test_no_layer_asks_for_float64(layer, shapes):
    if isinstance(layer, torch.nn.Module):
        step(layer.to("meta").eval(), shapes)
        layer.train()
    step(layer, shapes)


@pytest.mark.parametrize("optimizer", [ck.optim.Adam, ck.optim.AdamW])
def test_nor_does_an_optimizer(optimizer):
    step(layer := ck.nn.Linear(4, 4, device="meta"), [(2, 4)])
    with Disguise(), SinglePrecision():
        optimizer(layer.parameters()).step()


def test_the_fakes_would_tell():
    with pytest.raises(AssertionError, match="is in double"):
        step(lambda x: x.real.double() if x.device.type == "mps" else x, [(2,)])
