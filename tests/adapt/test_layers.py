"""Each adapter against the library that it knows."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize

import cplx_kernels as ck
from tests.adapt.cases import C64, IMAGE
from tests.adapt.compare import (
    assert_same,
    check_accelerated,
    linear,
    ops_of,
    results,
    sample,
)


def test_a_small_input_stays_with_the_original_pool(peer):
    old = peer("torchcvnn.AvgPool2d")(2, 2)
    new = ck.accelerate(copy.deepcopy(old))
    for x, same in ((sample(1, 2, 8, 8), True), (sample(4, 4, 32, 32), False)):
        assert (ops_of(new, x) == ops_of(old, x)) == same


@pytest.mark.filterwarnings("ignore:nothing was accelerated")
def test_every_back_end(make, backend):
    old = nn.Sequential(
        make("asteroid.complex_nn.ComplexConv2d", (2, 3, 2), {}),
        make("torchcvnn.BatchNorm2d", (3,), {}),
        make("asteroid.complex_nn.OnReIm", (nn.PReLU, 3), {}),
        linear(3, 2),
        make("torchcvnn.Cardioid", (), {}),
    )
    new, x = ck.accelerate(copy.deepcopy(old).to(backend), precision="highest"), sample(2, 2, 3, 4)
    found = results(new, x, call=lambda x: new(x.to(backend)).cpu())
    assert_same({name: value.cpu() for name, value in found.items()}, results(old, x))


def test_slopes_along_another_axis_than_the_layers_features_are_not_fused(make):
    model = nn.Sequential(linear(4, 4), make("asteroid.complex_nn.OnReIm", (nn.PReLU, 4), {}))
    check_accelerated(model, sample(4, 4, 4))


@pytest.mark.parametrize("name", ["torchcvnn.modReLU", "torchcvnn.zReLU", "torchcvnn.Mod"])
def test_at_zero(make, name):
    model = make(name, (), {})
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.5)
    check_accelerated(model, torch.tensor([0, 1 + 1j]))


def test_a_transposed_layer_takes_an_output_size(make):
    layer = make("torch.ConvTranspose2d", (4, 2, 3), {**C64, "stride": 3})
    new = check_accelerated(layer, sample(*IMAGE), (23, 19))
    assert new(sample(*IMAGE), output_size=(22, 20)).shape == (3, 2, 22, 20)


@pytest.mark.parametrize("wrap", [parametrizations.orthogonal, parametrizations.spectral_norm])
def test_a_parametrized_layer(wrap):
    x = sample(3, 5)
    old = nn.Sequential(wrap(linear()), nn.Tanh())
    before = check_accelerated(old, x, tolerance=1e-4)
    after = ck.accelerate(nn.Sequential(linear(), nn.Tanh()))
    wrap(after[0]).load_state_dict(old[0].state_dict())
    right = old(x)
    for model in (before, after.eval()):
        torch.testing.assert_close(model(x), right)
        assert parametrize.type_before_parametrizations(model[0]) == nn.Linear
        assert parametrize.is_parametrized(ck.restore(model)[0])
        torch.testing.assert_close(model(x), right)
        parametrize.remove_parametrizations(ck.accelerate(model)[0], "weight")
        assert type(ck.restore(model)[0]) is nn.Linear


@pytest.mark.parametrize(
    ("name", "arguments", "options", "reason", "advice"),
    [
        ("torchcvnn.MaxPool2d", (2,), {}, "first sample", "MaxPool"),
        ("torchcvnn.LayerNorm", (4,), {}, "mixes the samples", "LayerNorm"),
        ("torchcvnn.RMSNorm", (4,), {}, "mixes the samples", "RMSNorm"),
        ("complextorch.CReLU", (True,), {}, "writes to its input", "activation"),
        ("torchcvnn.CELU", (), {}, "not one of our activations", "activation"),
        ("torchcvnn.BatchNorm2d", (4,), {"affine": False}, "raised TypeError", "BatchNorm"),
        ("torchcomplex.modules.groupnorm.GroupNorm", (2, 4), {}, "mixes the samples", "GroupNorm"),
        ("torchcomplex.MaxPool2d", (2,), {}, "each part alone", "MaxPool"),
        ("complexPyTorch.ComplexAvgPool2d", (2,), {}, "raises", "AvgPool"),
        ("complextorch.Bilinear", (2, 3, 4), {}, "no adapter", "register_adapter"),
        ("cplxmodule.CplxLinear", (2, 3), {}, "no adapter", "ck.nn.Linear"),
        (
            "complextorch.gauss.Conv1d",
            (2, 2, 3),
            {"padding": 1, "padding_mode": "circular"},
            "disagrees",
            "Conv",
        ),
        ("asteroid.complex_nn.ComplexMultiplicationWrapper", (nn.GRU, 2, 2), {}, "GRU", "linear"),
        ("torch.Linear", (2, 3), {"dtype": torch.complex128}, "complex128", "Linear"),
        ("torch.LazyLinear", (3,), C64, "lazy", "Linear"),
    ],
)
def test_what_is_left_has_a_reason_and_advice(peer, name, arguments, options, reason, advice):
    cls = getattr(nn, name[6:]) if name.startswith("torch.") else peer(name)
    module = cls(*arguments, **options)
    entry = ck.acceleration_report(module)[0]
    assert not entry.accelerated
    assert reason in entry.reason
    assert advice in entry.advice
    with pytest.warns(UserWarning, match=f"(?s)nothing was accelerated.*{reason}"):
        assert type(ck.accelerate(module)) is cls
