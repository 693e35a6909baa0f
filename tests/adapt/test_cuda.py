"""Which modules are taken on which card. Fake tensors stand in for it, so nothing is computed."""

import copy
import sys

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

import cplx_kernels as ck
from cplx_kernels._runtime import triton
from tests.adapt.cases import C64, IMAGE, NEURALOP
from tests.adapt.compare import Calls

pytestmark = pytest.mark.filterwarnings("ignore:cplx_kernels. the Triton kernels cannot")
ALL, WITH_KERNELS, NONE = {"A100", "T4", "ROCm", "no Triton"}, {"A100"}, set()
MLP, GATE = NEURALOP + "channel_mlp.ChannelMLP", NEURALOP + "skip_connections.SoftGating"
CASES = [
    ("torch.Linear", (6, 3), C64, IMAGE, WITH_KERNELS),
    ("torch.Conv2d", (4, 4, 3), C64, IMAGE, WITH_KERNELS),
    ("torch.Conv2d", (4, 4, 3), {**C64, "groups": 4}, IMAGE, NONE),
    ("torch.Conv2d", (64, 64, 3), C64, (1, 64, 3, 3), NONE),
    ("complexPyTorch.ComplexConv2d", (64, 64, 3), {}, (1, 64, 3, 3), WITH_KERNELS),
    ("complextorch.BatchNorm2d", (4,), {}, IMAGE, WITH_KERNELS),
    ("complextorch.GroupNorm", (2, 4), {}, IMAGE, WITH_KERNELS),
    ("torchcvnn.Cardioid", (), {}, IMAGE, WITH_KERNELS),
    ("torchcvnn.AvgPool2d", (2, 2), {}, IMAGE, NONE),
    ("complexPyTorch.ComplexMaxPool2d", (2,), {}, IMAGE, ALL),
    (NEURALOP + "spectral_convolution.SpectralConv", (4, 2, (4, 4), True), {}, IMAGE, NONE),
    (GATE, (4,), {}, IMAGE, ALL),
    (MLP, (4,), {}, IMAGE, ALL),
]


@pytest.fixture(params=sorted(ALL))
def card(request, monkeypatch):
    capability = (7, 5) if request.param == "T4" else (8, 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
    monkeypatch.setattr(torch.version, "hip", "6.4" if request.param == "ROCm" else None)
    if request.param == "no Triton":
        monkeypatch.setitem(sys.modules, "triton", None)
    elif request.param == "A100":
        pytest.importorskip("triton")
    monkeypatch.setattr(triton, "runs_on", triton.runs_on.__wrapped__)
    return request.param


def fake(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")


def ops_on_cuda(model, x):
    model = copy.deepcopy(model)
    with FakeTensorMode(), torch.no_grad():
        for module in model.modules():
            for store in (module._parameters, module._buffers):
                store.update({name: fake(t) for name, t in store.items() if t is not None})
        x = fake(x)
        with Calls() as calls:
            model(x)
    return [name for name in calls.names if name != "prim.device"]


@pytest.fixture
def build(make, peer):
    def built(name, arguments, options):
        module = make(name, arguments, options)
        return peer(NEURALOP + "complex.ComplexValued")(module) if name in (MLP, GATE) else module

    return built


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_a_model_that_is_moved_to_a_card(build, card, case):
    old, x = build(*case[:3]), torch.empty(case[3], **C64)
    new = ck.accelerate(copy.deepcopy(old))
    assert (ops_on_cuda(new, x) != ops_on_cuda(old, x)) == (card in case[4])


def test_a_container_fuses_only_with_kernels(card):
    model = ck.accelerate(nn.Sequential(nn.Linear(3, 3, **C64), nn.Tanh()))
    assert ("aten.tanh" in ops_on_cuda(model, torch.empty(2, 3, **C64))) == (card != "A100")


def test_a_pointwise_network_keeps_its_convolutions(build, card):
    ops = ops_on_cuda(ck.accelerate(build(MLP, (4,), {})), torch.empty(IMAGE, **C64))
    assert ops.count("aten.convolution") == 4
    assert not [op for op in ops if "bmm" in op]


def test_the_report_of_a_model_on_a_card(build, card):
    """The probes run on the CPU, and only the first tensor tells where these modules are."""
    pools = [
        build(name, (2, 2), {})
        for name in ("complexPyTorch.ComplexMaxPool2d", "torchcvnn.AvgPool2d")
    ]
    model = nn.Sequential(build("torchcvnn.Cardioid", (), {}), *pools)
    with FakeTensorMode():
        model.register_buffer("anchor", torch.empty(1, device="cuda"))
    cardioid, taken, pool = ck.acceleration_report(model)
    assert taken.accelerated
    if card == "A100":
        assert (cardioid.accelerated, pool.reason) == (True, "on CUDA ours would do no less work")
    else:
        assert "left alone: we have no kernels for cuda:0" in str(cardioid)
        assert not pool.accelerated
