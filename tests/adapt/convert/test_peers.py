"""Converting the real peers' models and checkpoints."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import cplx_kernels as ck

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LAYERS = [  # class, arguments, whether Parameters have to be made anew
    ("complexPyTorch.ComplexLinear", {}, True),
    ("complextorch.Linear", {}, False),
    ("complextorch.Linear", {"bias": False}, False),
    ("complextorch.gauss.Linear", {}, True),
    ("complextorch.gauss.Linear", {"bias": False}, True),
    ("torchcomplex.Linear", {}, True),
    ("torchcomplex.Linear", {"bias": False}, False),
    ("torchcomplex.Linear", {"complex_weights": False}, True),
    ("torchcomplex.Linear", {"complex_weights": False, "bias": False}, True),
]


def linear(**options):
    return nn.Linear(5, 5, **{"dtype": torch.complex64, **options})


@pytest.mark.parametrize(("name", "options", "remade"), LAYERS)
def test_layers_and_their_checkpoints(peer, same_function, name, options, remade):
    old = nn.Sequential(peer(name)(5, 7, **options), nn.Tanh(), peer(name)(7, 3, **options))
    old[2].requires_grad_(False)
    model = copy.deepcopy(old)
    before = list(model.parameters())
    assert [(e.name, e.new_parameters) for e in ck.conversion_report(model)] == [
        ("0", remade),
        ("2", remade),
    ]
    if remade:
        with pytest.warns(UserWarning, match="those of 0, 2: make the optimizer anew"):
            ck.convert(model)
    else:
        assert list(map(id, ck.convert(model).parameters())) == list(map(id, before))
    assert (model[0].activation.name, type(model[2])) == ("tanh", ck.nn.Linear)
    assert [layer.weight.requires_grad for layer in model[::2]] == [True, False]
    same_function(model, old)

    state = ck.convert_state_dict(old.state_dict(), source=name.split(".")[0])
    assert list(state) == list(model.state_dict())
    assert_close(state, model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("bias", [True, False])
def test_cplxmodule_converts_by_checkpoint_alone(peer, same_function, bias):
    old = nn.Sequential(peer("cplxmodule.CplxLinear")(5, 3, bias))
    assert "its checkpoint" in ck.conversion_report(old)[0].reason
    model = nn.Sequential(ck.nn.Linear(5, 3, bias))
    model.load_state_dict(ck.convert_state_dict(old.state_dict(), source="cplxmodule"))

    def through_pairs(x):
        y = old(sys.modules["cplxmodule"].Cplx(x.real, x.imag))
        return torch.complex(y.real, y.imag)

    same_function(model, through_pairs)


@pytest.mark.parametrize(
    ("name", "arguments", "fused"),
    [
        ("complexPyTorch.ComplexReLU", (), "relu"),
        ("complextorch.CReLU", (False,), "relu"),
        ("complextorch.CTanh", (), "split_tanh"),
        ("complextorch.CSigmoid", (), "split_sigmoid"),
        ("complextorch.CGELU", (), "gelu"),
        ("complextorch.CGELU", ("tanh",), None),
        ("complextorch.GeneralizedSplitActivation", [nn.LeakyReLU(0.2)] * 2, "leaky_relu"),
        ("complextorch.GeneralizedSplitActivation", [nn.Softshrink(0.2)] * 2, "softshrink"),
        ("complextorch.GeneralizedSplitActivation", (nn.LeakyReLU(0.011), nn.LeakyReLU()), None),
        ("complextorch.modReLU", (-0.3,), "modrelu"),
        ("complextorch.modReLU", (0.3, True), "modrelu"),
        ("complextorch.AdaptiveModReLU", (19,), None),
        ("complextorch.CVPolarTanh", (), None),
        ("complextorch.CVCardiod", (), "cardioid"),
        ("complextorch.Mod", (), "abs"),
        ("complextorch.zReLU", (), None),
        ("torchcomplex.CReLU", (), "relu"),
        ("torchcomplex.zReLU", (), "zrelu"),
        ("torchcomplex.modReLU", (), "modrelu"),
        ("torchcomplex.modules.activation.CGELU", (), "gelu"),
        ("torchcomplex.CmodReLU", (), None),
        ("torchcomplex.Tanh", (), None),
        ("torchcomplex.Sigmoid", (), None),
        ("torchcvnn.CReLU", (), "relu"),
        ("torchcvnn.CGELU", (), "gelu"),
        ("torchcvnn.CTanh", (), "split_tanh"),
        ("torchcvnn.CSigmoid", (), "split_sigmoid"),
        ("torchcvnn.CPReLU", (), None),
        ("torchcvnn.zReLU", (), "zrelu"),
        ("torchcvnn.Mod", (), "abs"),
        ("torchcvnn.modReLU", (), "modrelu"),
        ("torchcvnn.Cardioid", (), "cardioid"),
    ],
)
def test_activations(peer, same_function, name, arguments, fused):
    old = nn.Sequential(linear(), peer(name)(*arguments))
    model = ck.convert(copy.deepcopy(old))
    assert getattr(model[0].activation, "name", None) == fused
    for parameter in old[1].parameters():
        nn.init.constant_(parameter, -0.25)
    model.load_state_dict(old.state_dict())
    same_function(model, old)
    x = torch.randn(1, 19, 5, dtype=torch.complex64)
    for each in (model, old):
        each(x).real.sum().backward()
    grads = ({name: p.grad for name, p in each.named_parameters()} for each in (model, old))
    assert_close(*grads, rtol=1e-4, atol=1e-4)


def test_torchcvnns_modrelu_is_not_fused_where_zero_can_reach_it(peer):
    model = nn.Sequential(linear(bias=False), peer("torchcvnn.modReLU")())
    nn.init.constant_(model[1].b, 0.5)
    assert (ck.convert(model)(torch.zeros(5, dtype=torch.complex64)) == 0.5).all()


def test_complex128_keeps_its_types(peer, same_function):
    old = nn.Sequential(
        linear(dtype=torch.complex128),
        peer("complextorch.modReLU")(),  # its bias is float32
        linear(dtype=torch.complex128),
        peer("complexPyTorch.ComplexReLU")(),  # casts to complex64
    )
    assert [e.activation for e in ck.conversion_report(old)] == ["modrelu", None]
    same_function(ck.convert(copy.deepcopy(old)), old, dtype=torch.complex128)


def test_another_release_of_a_peer_is_left_alone(peer, monkeypatch):
    layer, activation = peer("torchcomplex.Linear"), peer("torchcvnn.zReLU")
    monkeypatch.setattr(layer, "forward", lambda m, x: x @ m.weight.T + m.bias)
    monkeypatch.setattr(activation, "forward", lambda m, z: z * (z.real >= 0) * (z.imag >= 0))
    report = ck.conversion_report(nn.Sequential(layer(5, 5), linear(), activation()))
    assert [(e.swapped, e.activation) for e in report] == [(False, None), (True, None)]
    assert all("known release" in entry.reason for entry in report)


class Regularised(nn.Module):
    def penalty(self):
        return self.fc.fc_r.weight.norm()


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda m: setattr(m, "tied", m.fc.fc_r.weight), "tied"),
        (lambda m: setattr(m, "part", m.fc.fc_r), "tied"),
        (lambda m: m.fc.fc_i.requires_grad_(False), "frozen"),
        (lambda m: m.fc.fc_i.register_forward_hook(print), "part fc_i has a hook"),
        (lambda m: m.fc.fc_i.weight.register_hook(print), "gradient hook"),
        (lambda m: m.fc.register_buffer("mask", torch.ones(1)), "buffers"),
        (lambda m: m.half(), "narrower"),
        (lambda m: setattr(m, "__class__", Regularised), "use fc.fc_r"),
    ],
)
def test_split_layers_that_cannot_be_merged(peer, edit, reason):
    model = nn.Module()
    model.fc = layer = peer("complexPyTorch.ComplexLinear")(5, 5)
    edit(model)
    assert reason in ck.conversion_report(model)[0].reason
    assert ck.convert(model).fc is layer


def test_no_peer_is_imported():
    script = (
        "import sys, torch, cplx_kernels as ck\n"
        "layer = torch.nn.Linear(2, 2, dtype=torch.complex64)\n"
        "ck.convert(torch.nn.Sequential(layer, torch.nn.Tanh()))\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    peers = {"complexPyTorch", "complextorch", "cplxmodule", "torchcomplex", "torchcvnn"}
    assert "cplx_kernels" in loaded
    assert not peers & set(loaded)
