import copy
import math

import pytest
import torch
from scipy import stats
from torch import nn

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def empty(*shape, dtype=torch.complex128):
    return torch.empty(shape, dtype=dtype)


def moments(z):
    """Each unit's mean, and the root-mean-square distance from it."""
    return z.mean(0), (z - z.mean(0)).abs().square().mean().sqrt().item()


def pre_activation(layer, x):
    return (x.to(layer.weight.dtype) @ layer.weight.T + layer.bias).detach()


@pytest.mark.parametrize(("criterion", "fan"), [("glorot", 500), ("he", 300)])
def test_modulus_is_rayleigh_and_phase_uniform(criterion, fan):
    weight = ck.init.trabelsi_(empty(200, 300), criterion).flatten()
    assert stats.kstest(weight.abs(), stats.rayleigh(scale=fan**-0.5).cdf).pvalue > 0.01
    assert stats.kstest(weight.angle(), stats.uniform(-math.pi, 2 * math.pi).cdf).pvalue > 0.01


@pytest.mark.parametrize("dtype", [torch.complex128, torch.float64])
@pytest.mark.parametrize("shape", [(5, 9), (9, 5), (4, 4), (3, 2, 7), (1, 1)])
def test_semi_unitary_has_equal_singular_values_and_the_same_mean_square(shape, dtype):
    weight = ck.init.trabelsi_(empty(*shape, dtype=dtype), "he", unitary=True)
    singular = torch.linalg.svdvals(weight)
    expected = math.sqrt(2 / shape[-1] * max(shape[-2:]))
    torch.testing.assert_close(singular, torch.full_like(singular, expected))


def test_semi_unitary_phases_are_uniform():
    corner = ck.init.trabelsi_(empty(2000, 3, 3), unitary=True)[:, 0, 0]
    assert stats.kstest(corner.angle(), stats.uniform(-math.pi, 2 * math.pi).cdf).pvalue > 0.01


def test_generator_decides_the_values_of_any_parameter():
    state = torch.get_rng_state()
    weights = nn.Parameter(empty(3, 4)), empty(4, 3).mH
    for weight in weights:
        assert ck.init.trabelsi_(weight, generator=torch.Generator().manual_seed(1)) is weight
    assert torch.equal(*weights)
    assert torch.equal(torch.get_rng_state(), state)


def test_trabelsi_names_bad_arguments():
    with pytest.raises(ValueError, match="'xavier'"):
        ck.init.trabelsi_(empty(2, 2), "xavier")
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        ck.init.trabelsi_(empty(2))
    with pytest.raises(TypeError, match="int64"):
        ck.init.trabelsi_(empty(2, 2, dtype=torch.int64))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_deep_stack_passes_signal_and_gradient(name):
    model = nn.Sequential(*(ck.nn.Linear(32, 32, activation=name) for _ in range(10)))
    for layer in model:
        ck.init.trabelsi_(layer.weight, unitary=True)
    x = 1000 * torch.randn(512, 32) + 3000
    y = ck.init.calibrate_(model, x)(x.requires_grad_())
    assert 0.05 < moments(y)[1] < 2
    (gradient,) = torch.autograd.grad(y, x, torch.randn_like(y))
    assert 0.01 < 1000 * gradient.std() < 100


@pytest.mark.parametrize(
    ("activation", "centre", "spread"),
    [
        (ck.nn.Tanh(), 0, 0.2),
        (nn.Tanh(), 0, 0.2),
        (ck.nn.Abs2(), 1, 0.1),
        (ck.nn.Gabor(2.0, 7.0), 0, 0.1),
        (ck.nn.ModReLU(bias=-2.0), 0, 4),
        (ck.nn.Identity(), 0, 1),
    ],
    ids=str,
)
def test_an_unfused_activation_is_recognised_and_dropout_is_off(activation, centre, spread):
    layer = ck.nn.Linear(6, 4)
    model = nn.Sequential(ck.nn.Dropout(), nn.Sequential(layer, ck.nn.Dropout()), activation)
    x = torch.randn(100, 6, dtype=torch.complex64) + 2
    ck.init.calibrate_(model, x)
    mean, found = moments(pre_activation(layer, x))
    torch.testing.assert_close(mean, torch.full_like(mean, centre))
    assert found == pytest.approx(spread, rel=1e-5)
    assert all(module.training for module in model.modules())
    assert not layer._forward_hooks
    assert not layer._forward_pre_hooks


def test_groups_are_scaled_apart():
    layer = ck.nn.GroupedLinear(3, 5, 4, dtype=torch.complex128)
    x = torch.randn(10, 8, 3, 5, dtype=torch.float64) * torch.tensor([[1e-9], [1], [1e9]])
    for group in ck.init.calibrate_(layer, x)(x).flatten(0, 1).unbind(1):
        mean, spread = moments(group)
        assert mean.abs().max() < 1e-12
        assert spread == pytest.approx(1)


def test_without_a_bias_the_size_is_matched():
    x = torch.randn(50, 4) + 1
    y = ck.init.calibrate_(ck.nn.Linear(4, 3, bias=False), x)(x)
    assert y.abs().square().mean().item() == pytest.approx(1, rel=1e-5)


def test_a_shared_layer_is_fitted_to_its_first_call():
    layer = ck.nn.Linear(4, 4, activation="tanh")
    x = 5 * torch.randn(50, 4)
    ck.init.calibrate_(nn.Sequential(layer, layer), x)
    assert moments(pre_activation(layer, x))[1] == pytest.approx(0.2, rel=1e-5)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (torch.empty(0, 3), "must hold samples"),
        (torch.ones(1, 3), "output of 0 does not vary"),
        (torch.full((37, 3), 0.1), "output of 0 does not vary"),
        (torch.tensor([[1, 2, math.nan], [0, 1, 2]]), "input of 0 is not finite"),
        (torch.eye(3), "output of 1 does not vary"),
    ],
)
def test_a_failed_calibration_says_why_and_changes_nothing(batch, message):
    model = nn.Sequential(ck.nn.Linear(3, 3), ck.nn.Linear(3, 3))
    nn.init.zeros_(model[1].weight)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match=message):
        ck.init.calibrate_(model, batch)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_computed_weight_is_refused_and_not_silently_skipped():
    layer = ck.nn.Linear(3, 3)
    nn.utils.parametrize.register_parametrization(layer, "weight", nn.Tanh())
    with pytest.raises(ValueError, match="computed weight"):
        ck.init.calibrate_(layer, torch.randn(8, 3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unitary", [False, True])
@pytest.mark.parametrize(
    ("layout", "shape", "groups", "fan_in", "fan_out"),
    [
        ("conv", (64, 32, 3, 3), 1, 288, 576),
        ("conv", (96, 40, 5), 4, 200, 120),
        ("conv_transpose", (64, 32, 3, 2, 2), 1, 768, 384),
        ("conv_transpose", (96, 40, 5), 4, 120, 200),
        ("modewise", (30, 20, 6, 5), 1, 30, 20),
        ("linear", (6, 5, 20, 30), 1, 30, 20),
    ],
)
def test_the_layout_decides_the_fans(layout, shape, groups, fan_in, fan_out, unitary):
    for criterion, fan in (("he", fan_in), ("glorot", fan_in + fan_out)):
        options = {"unitary": unitary, "layout": layout, "groups": groups}
        weight = ck.init.trabelsi_(empty(*shape), criterion, **options)
        assert weight.abs().square().mean().item() == pytest.approx(2 / fan, rel=0.03)


def test_a_convolutions_filters_are_orthogonal_in_either_memory_format():
    weight = empty(6, 4, 3, 2).to(memory_format=torch.channels_last)
    rows = ck.init.trabelsi_(weight, "he", unitary=True, layout="conv").flatten(1)
    torch.testing.assert_close(rows @ rows.mH, 2 * torch.eye(6, dtype=rows.dtype))


def test_a_layout_is_asked_for_and_checked():
    with pytest.warns(UserWarning, match=r"\(64, 32, 3, 3\).*layout='conv'"):
        ck.init.trabelsi_(empty(64, 32, 3, 3))
    with pytest.raises(ValueError, match="'nchw'"):
        ck.init.trabelsi_(empty(4, 2, 3), layout="nchw")
    with pytest.raises(ValueError, match="divide the weight's 4 rows"):
        ck.init.trabelsi_(empty(4, 2, 3), layout="conv", groups=3)
    with pytest.raises(ValueError, match="groups is for convolutions"):
        ck.init.trabelsi_(empty(4, 2, 3), groups=2)


class Then(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer, self.function, self.tanh = ck.nn.Linear(6, 4), function, ck.nn.Tanh()

    def forward(self, x):
        return self.function(self, self.layer(x))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function",
    [
        lambda m, z: m.tanh(z.reshape(-1, 2, 2)),
        lambda m, z: m.tanh(z=z.mT.flatten()),
        lambda m, z: torch.tanh(torch.cat(z.chunk(2, 1))),
        lambda m, z: z[:, None].contiguous().tanh_(),
        lambda m, z: torch.relu(z.real + 1) + z.tanh(),
    ],
)
def test_an_activation_is_found_behind_a_reshape_and_as_a_function(function):
    x = torch.randn(100, 6)
    model = ck.init.calibrate_(Then(function), x)
    assert moments(pre_activation(model.layer, x))[1] == pytest.approx(0.2, rel=1e-5)


def test_a_tanh_behind_arithmetic_gets_a_warning():
    with pytest.warns(UserWarning, match="between layer and its activation"):
        ck.init.calibrate_(Then(lambda m, z: m.tanh(3 * z)), torch.randn(100, 6))


def test_what_is_frozen_is_left_alone():
    model, x = nn.Sequential(*(ck.nn.Linear(4, 4) for _ in range(3))), torch.randn(50, 4)
    model[0].weight.requires_grad_(False)
    model[1].bias.requires_grad_(False)
    before = copy.deepcopy(model.state_dict())
    after = ck.init.calibrate_(model, x).state_dict()
    same = [key for key in before if torch.equal(before[key], after[key])]
    assert same == ["0.weight", "0.bias", "1.bias"]
    assert moments(model(x))[1] == pytest.approx(1, rel=1e-5)
    with pytest.warns(UserWarning, match="no layer"):
        ck.init.calibrate_(model.requires_grad_(False), x)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("Conv1d", (4, 30), {"padding": "same", "padding_mode": "circular"}),
        ("Conv2d", (5, 4, 7, 6), {"groups": 2, "stride": 2}),
        ("ConvTranspose2d", (5, 4, 3, 3), {"stride": 2}),
        ("ConvTranspose3d", (2, 4, 2, 2, 2), {}),
    ],
)
@pytest.mark.parametrize("fused", [False, True])
def test_a_convolution_is_fitted_by_channel(name, shape, options, fused):
    layer = getattr(nn, name)(4, 6, 3, dtype=torch.complex64, **options)
    x = 50 * torch.randn(shape, dtype=torch.complex64) + 20
    if fused:
        ours = getattr(ck.nn, name)(4, 6, 3, activation="abs2", **options)
        layer.load_state_dict(ck.init.calibrate_(ours, x).state_dict())
    else:
        ck.init.calibrate_(nn.Sequential(layer, ck.nn.Abs2()), x)
    mean, spread = moments(layer(x).movedim(1 - layer.weight.dim(), -1).reshape(-1, 6))
    torch.testing.assert_close(mean, torch.ones_like(mean))
    assert spread == pytest.approx(0.1, rel=1e-4)


def test_a_convolution_that_cannot_be_fitted_does_not_stop_the_rest():
    conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 2, 3))
    model, x = nn.Sequential(conv, ck.nn.Linear(5, 3)), torch.randn(20, 2, 7)
    with pytest.warns(UserWarning, match="0 has a computed weight"):
        ck.init.calibrate_(model, x)
    assert moments(model(x).flatten(0, 1))[1] == pytest.approx(1, rel=1e-5)
