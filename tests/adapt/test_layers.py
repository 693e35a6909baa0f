"""Each adapter against the library that it knows."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize

import cplx_kernels as ck
from cplx_kernels._adapt.stages import pools
from tests.adapt.compare import (
    assert_same,
    check_accelerated,
    linear,
    ops_of,
    results,
    sample,
    shaken,
)

ROWS, LINE, IMAGE, VOLUME = (7, 4), (3, 4, 9), (3, 4, 7, 6), (2, 4, 4, 5, 4)
C64 = {"dtype": torch.complex64}
STRIDED = {"stride": 2, "padding": 1, "groups": 2}
UP = {**STRIDED, "output_padding": 1}

PRODUCTS = [
    ("torch.Linear", (4, 6), C64, ROWS),
    ("torch.Conv1d", (4, 6, 4), {**C64, "padding": "same", "padding_mode": "circular"}, LINE),
    ("torch.Conv2d", (4, 6, (3, 2)), {**C64, **STRIDED, "dilation": 2}, IMAGE),
    ("torch.Conv2d", (4, 4, 3), {**C64, "padding": 2, "padding_mode": "reflect"}, IMAGE),
    ("torch.Conv3d", (4, 2, 2), {**C64, "bias": False, "padding": "valid"}, VOLUME),
    ("torch.ConvTranspose1d", (4, 6, 3), {**C64, "padding": 3}, LINE),
    ("torch.ConvTranspose2d", (4, 6, 3), {**C64, **UP}, IMAGE),
    ("torch.ConvTranspose3d", (4, 2, 2), C64, VOLUME),
    ("complexPyTorch.ComplexLinear", (4, 6), {}, ROWS),
    ("complexPyTorch.ComplexConv2d", (4, 6, 3), STRIDED, IMAGE),
    ("complexPyTorch.ComplexConvTranspose2d", (4, 6, 3), {**UP, "bias": False}, IMAGE),
    ("complextorch.Linear", (4, 6), {}, ROWS),
    ("complextorch.Conv1d", (4, 6, 3), STRIDED, LINE),
    ("complextorch.ConvTranspose2d", (4, 6, 3), UP, IMAGE),
    ("complextorch.gauss.Linear", (4, 6), {}, ROWS),
    ("complextorch.gauss.Conv2d", (4, 6, 3), STRIDED, IMAGE),
    ("complextorch.gauss.ConvTranspose1d", (4, 6, 3), {**UP, "bias": False}, LINE),
    ("torchcomplex.Linear", (4, 6), {}, ROWS),
    ("torchcomplex.Linear", (4, 6), {"complex_weights": False}, ROWS),
    ("torchcomplex.Conv1d", (4, 6, 3), {"padding": 1, "padding_mode": "circular"}, LINE),
    ("torchcomplex.Conv2d", (4, 6, 3), {**STRIDED, "complex_weights": False}, IMAGE),
    ("torchcomplex.ConvTranspose2d", (4, 6, 3), UP, IMAGE),
    ("torchcvnn.ConvTranspose2d", (4, 6, 3), UP, IMAGE),
    ("asteroid.complex_nn.ComplexConv2d", (4, 6, (5, 2), (2, 1), (2, 0)), {}, IMAGE),
    ("asteroid.complex_nn.ComplexConvTranspose2d", (4, 1, 3), {"stride": 2}, IMAGE),
    ("asteroid.complex_nn.ComplexMultiplicationWrapper", (nn.Linear, 4, 6), {}, ROWS),
    ("neuralop.layers.complex.ComplexValued", (nn.Conv1d(4, 6, 3),), {}, LINE),
]
EPS = {"eps": 0.3}
BATCH_NORMS = [
    ("torchcvnn.BatchNorm1d", (4,), {**EPS, "momentum": 0.4}, ROWS),
    ("torchcvnn.BatchNorm2d", (4,), {}, IMAGE),
    ("torchcvnn.BatchNorm2d", (4,), {"track_running_stats": False}, IMAGE),
    ("complextorch.BatchNorm1d", (4,), {**EPS, "momentum": None}, LINE),
    ("complextorch.BatchNorm2d", (4,), {"affine": False}, IMAGE),
    ("complextorch.BatchNorm3d", (4,), {"track_running_stats": False}, VOLUME),
    ("complextorch.NaiveBatchNorm2d", (4,), EPS, IMAGE),
    ("complexPyTorch.ComplexBatchNorm1d", (4,), {**EPS, "affine": False}, ROWS),
    ("complexPyTorch.ComplexBatchNorm2d", (4,), {**EPS, "momentum": None}, IMAGE),
    ("complexPyTorch.NaiveComplexBatchNorm1d", (4,), {"affine": False}, LINE),
    ("torchcomplex.BatchNorm2d", (4,), EPS, IMAGE),
    ("torchcomplex.BatchNorm1d", (4,), {**EPS, "naive": True}, LINE),
    ("torchcomplex.BatchNorm2d", (4,), {"naive": True, "complex_weights": False}, IMAGE),
    ("asteroid.complex_nn.OnReIm", (nn.BatchNorm2d, 4), {**EPS, "momentum": None}, IMAGE),
]
OTHERS = [
    ("complextorch.LayerNorm", ([7, 6],), EPS, IMAGE),
    ("complextorch.GroupNorm", (2, 4), EPS, IMAGE),
    ("complextorch.RMSNorm", (9,), EPS, LINE),
    ("torchcomplex.modules.layernorm.LayerNorm", (4,), EPS, ROWS),
    ("torchcvnn.AvgPool2d", (3, 2, 1), {"count_include_pad": False}, IMAGE),
    ("torchcvnn.AdaptiveAvgPool2d", (3,), {}, IMAGE),
    ("complextorch.AvgPool1d", (2,), {"ceil_mode": True}, LINE),
    ("complextorch.AdaptiveAvgPool3d", ((2, None, 3),), {}, VOLUME),
    ("complextorch.MagMaxPool2d", (3, 2, 1), {}, IMAGE),
    ("complexPyTorch.ComplexMaxPool2d", (2,), {"ceil_mode": True}, IMAGE),
    ("torchcomplex.AvgPool2d", ((2, 3),), {"divisor_override": 5}, IMAGE),
    ("torchcomplex.AdaptiveAvgPool1d", (4,), {}, LINE),
    ("torchcvnn.modReLU", (), {}, IMAGE),
]
ACTIVATIONS = [
    ("complexPyTorch.ComplexReLU", (), {}),
    ("complextorch.CReLU", (False,), {}),
    ("complextorch.CPReLU", (), {}),
    ("complextorch.CTanh", (), {}),
    ("complextorch.CVCardiod", (), {}),
    ("complextorch.modReLU", (-0.3,), {}),
    ("complextorch.modReLU", (0.3, True), {}),
    ("torchcomplex.CReLU", (), {}),
    ("torchcomplex.modReLU", (), {}),
    ("torchcomplex.zReLU", (), {}),
    ("torchcvnn.Cardioid", (), {}),
    ("torchcvnn.CGELU", (), {}),
    ("torchcvnn.CSigmoid", (), {}),
    ("torchcvnn.Mod", (), {}),
    ("asteroid.complex_nn.OnReIm", (nn.LeakyReLU, 0.2), {}),
    ("asteroid.complex_nn.OnReIm", (nn.PReLU, 4), {}),
]


def cases(rows):
    return pytest.mark.parametrize("case", rows, ids=[row[0] for row in rows])


@pytest.fixture
def make(peer, monkeypatch):
    monkeypatch.setattr(pools, "_LEAST_ELEMENTS", 0)

    def build(name, arguments, options):
        cls = getattr(nn, name[6:]) if name.startswith("torch.") else peer(name)
        return shaken(cls(*arguments, **options))

    return build


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@cases(PRODUCTS + BATCH_NORMS + OTHERS + [(*row, IMAGE) for row in ACTIVATIONS])
def test_a_module_alone(make, case):
    x = sample(*case[3])
    new = check_accelerated(make(*case[:3]), x + 0.5j * x.real + 1)
    edited = results(new, x, call=lambda x: new(x).mul_(2))
    assert_same(edited, results(new, x, call=lambda x: 2 * new(x)))


def test_a_small_input_stays_with_the_original_pool(peer):
    old = peer("torchcvnn.AvgPool2d")(2, 2)
    new = ck.accelerate(copy.deepcopy(old))
    for x, same in ((sample(1, 2, 8, 8), True), (sample(4, 4, 32, 32), False)):
        assert (ops_of(new, x) == ops_of(old, x)) == same


@cases([row for row in PRODUCTS + BATCH_NORMS + OTHERS if row[3] == IMAGE] + ACTIVATIONS)
def test_a_channels_last_input_gives_a_result_that_can_be_viewed_as_before(make, case):
    old, x = make(*case[:3]), sample(*IMAGE).to(memory_format=torch.channels_last)
    found, right = results(ck.accelerate(copy.deepcopy(old)), x), results(old, x)
    assert_same(found, right)
    assert found["output"].is_contiguous() or not right["output"].is_contiguous()


@cases(PRODUCTS + BATCH_NORMS)
def test_a_layer_takes_the_activation_after_it(make, case):
    model = nn.Sequential(make(*case[:3]), make("torchcvnn.CPReLU", (), {}))
    assert ck.acceleration_report(model)[0].fused_with == "1"
    check_accelerated(model, sample(*case[3]))


@cases(ACTIVATIONS)
def test_an_activation_is_fused_and_its_output_can_be_edited(make, case):
    old = nn.Sequential(make("torch.Conv2d", (4, 4, 1), C64), make(*case))
    assert ck.acceleration_report(old)[0].fused_with == "1"
    x = sample(*IMAGE)
    new = check_accelerated(old, x)
    for call in (new, lambda x: new[1](new[0](x))):
        assert_same(
            results(new, x, call=lambda x, call=call: call(x).mul_(2)),
            results(old, x, call=lambda x: 2 * old(x)),
        )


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
    assert type(ck.accelerate(module)) is cls
