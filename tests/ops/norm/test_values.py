import pytest
import torch

import cplx_kernels as ck
from cplx_kernels._runtime import backends
from tests.ops.norm.cases import (
    assert_layer_matches,
    channels_last,
    correlated,
    textbook,
    trained,
    widened,
)
from tests.oracle import EVERY_ACTIVATION, activation_for, assert_close, randn, widen

LAYERS = {
    "batch": lambda channels, **options: ck.nn.BatchNorm2d(channels, **options),
    "group": lambda channels, **options: ck.nn.GroupNorm(
        3 if channels % 3 == 0 else 1, channels, **options
    ),
}


def assert_channel_norm(name, shape, layout, device):
    layer = trained(LAYERS[name](shape[1], activation="relu"), device)
    x = layout(correlated(*shape, device=device))
    assert_layer_matches(layer, x)
    assert layer(x).stride()[1] == x.stride()[1] or shape[1] == 1


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize("name", LAYERS)
def test_channel_norms(backend, name, layout):
    assert_channel_norm(name, (2, 3, 3, 4), layout, backend)


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize("shape", [(3, 1, 9, 7), (2, 11, 5, 4), (5, 45, 2, 2)])
@pytest.mark.parametrize("name", LAYERS)
def test_awkward_channel_counts(hardware, name, shape, layout):
    assert_channel_norm(name, shape, layout, hardware)


@pytest.mark.parametrize("options", [{"whiten": False}, {"affine": False}, {"bias": False}])
@pytest.mark.parametrize("name", LAYERS)
def test_options(backend, name, options):
    layer = trained(LAYERS[name](2, eps=0.1, **options), backend)
    assert_layer_matches(layer, correlated(2, 2, 4, 5, device=backend))


@pytest.mark.parametrize("shape", [(19,), (64,), (3, 7)])
@pytest.mark.parametrize("layer", [ck.nn.LayerNorm, ck.nn.RMSNorm])
def test_trailing_norms(backend, layer, shape):
    norm = layer(shape, 1e-3, activation=activation_for("modrelu", shape[-1]))
    assert_layer_matches(trained(norm, backend), correlated(2, 5, *shape, device=backend))


@pytest.mark.parametrize("name", EVERY_ACTIVATION)
def test_every_activation(backend, name):
    layer = ck.nn.BatchNorm1d(2, activation=activation_for(name, 2))
    with torch.no_grad():
        trained(layer).weight.mul_(0.3)
    assert_layer_matches(layer.to(backend), correlated(61, 2, device=backend), 1e-5)


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize("shape", [(3, 3, 130, 101), (2, 300, 9, 9), (700, 6, 2, 3)])
@pytest.mark.parametrize("name", LAYERS)
def test_inputs_of_many_blocks(hardware, name, shape, layout):
    layer = trained(LAYERS[name](shape[1], activation=ck.nn.GELU()), hardware)
    assert_layer_matches(layer, layout(correlated(*shape, device=hardware)))


@pytest.mark.parametrize("shape", [(3, 40_000), (900, 70)])
def test_long_and_many_rows(hardware, shape):
    layer = trained(ck.nn.LayerNorm(shape[1], activation="gelu"), hardware)
    assert_layer_matches(layer, correlated(*shape, device=hardware))


HARD_INPUTS = {
    "collinear": lambda x: 30 * x.real * (0.6 + 0.8j),
    "exactly collinear": lambda x: 30 * x.real * (1 + 1j),
    "real": lambda x: x.real.contiguous(),
    "constant": lambda x: torch.full_like(x, 3 - 7j),
    "large mean": lambda x: x + (1e4 - 2e4j),
    "huge": lambda x: 1e18 * x,
    "huge constant": lambda x: torch.full_like(x, 1e18 + 3e17j),
    "huge and real": lambda x: 1e18 * x.real + 0j,
    "tiny": lambda x: 1e-20 * x,
}


def in_complex128(layer, x):
    with backends.forced("reference"):
        return layer(x)


@pytest.mark.parametrize("name", HARD_INPUTS)
@pytest.mark.parametrize(
    "layer",
    [lambda: ck.nn.BatchNorm1d(2), lambda: ck.nn.LayerNorm(50)],
    ids=["batch", "layer"],
)
def test_hard_inputs(backend, layer, name):
    layer, x = trained(layer(), backend), HARD_INPUTS[name](randn(1, 2, 50)).to(backend)
    assert_layer_matches(layer, x, 1e-5, in_complex128)
    if "huge" not in name:
        assert_close(layer(x), textbook(widened(layer), widen(x)), 1e-5)


def test_a_singular_covariance_of_huge_values_keeps_its_one_direction(backend):
    r = torch.randn(64, 3)
    x = (1e18 * r * (1 + 1j)).to(backend).requires_grad_()
    y = ck.batch_norm(x, None, None, training=True)
    expected = (r - r.mean(0)) / r.std(0, correction=0) * (1 + 1j) / 2**0.5
    assert_close(y, expected, 1e-5)
    assert torch.autograd.grad(y, x, torch.randn_like(y))[0].isfinite().all()


def test_a_nan_stays_in_its_own_set(hardware):
    x = randn(3, 6, 5, 5, device=hardware)
    x[1, 2, 3, 3] = torch.nan
    for laid_out in x, channels_last(x):
        by_channel = ck.batch_norm(laid_out, None, None, training=True).isnan()
        assert by_channel[:, 2].all()
        assert by_channel.sum() == 75
        by_group = ck.group_norm(laid_out, 3).isnan()
        assert by_group[1, 2:4].all()
        assert by_group.sum() == 50


@pytest.mark.parametrize(
    "view",
    [torch.conj, torch._neg_view, lambda x: x[..., ::2], lambda x: x.mT, lambda x: x[:, :, :1]],
    ids=["conjugate", "negative", "strided", "transposed", "sliced"],
)
def test_views(hardware, view):
    x = view(correlated(4, 3, 6, 6, device=hardware))
    before = x.clone()
    assert_layer_matches(trained(ck.nn.BatchNorm2d(3, activation="relu"), hardware), x)
    assert torch.equal(x, before)


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0)])
def test_empty_inputs(backend, shape):
    for layer in ck.nn.BatchNorm1d(4), ck.nn.GroupNorm(2, 4), ck.nn.LayerNorm(shape[-1]):
        y = layer.to(backend)(randn(*shape, device=backend))
        assert y.shape == shape
        y.real.sum().backward()
        assert not layer.weight.grad.any()
        assert all(buffer.isfinite().all() for buffer in layer.buffers())
