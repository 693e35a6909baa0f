"""Inputs whose covariance double precision cannot hold, and the fallback in single precision."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import cplx_kernels as ck
from cplx_kernels._ops.norm import definition
from cplx_kernels._runtime import backends
from tests.ops.norm.cases import assert_layer_matches, channels_last, correlated, trained
from tests.oracle import assert_close, assert_matches, randn

ON_CPU = [*backends.cpu_backends(), "reference"]
#: Each norm, and how it cuts (N, C, H, W) into rows that are its sets.
NORMS = {
    "batch": (lambda x: ck.batch_norm(x, None, None, training=True), lambda x: x.transpose(0, 1)),
    "group": (lambda x: ck.group_norm(x, 2), lambda x: x.reshape(2 * len(x), -1)),
    "layer": (lambda x: ck.layer_norm(x, x.shape[1:]), lambda x: x),
}


def by_singular_vectors(name, eps=1e-5):
    """Whitening that never forms the covariance, whose condition is the square of the data's."""

    def whiten(x):
        sets = NORMS[name][1](x)
        pairs = torch.view_as_real(sets.flatten(1) - sets.flatten(1).mean(1, keepdim=True))
        u, s, vh = torch.linalg.svd(pairs, full_matrices=False)
        gains = s / (s * s / pairs.shape[1] + eps).sqrt()
        y = torch.view_as_complex((u * gains[:, None] @ vh).contiguous()).reshape(sets.shape)
        return y.transpose(0, 1) if name == "batch" else y.reshape(x.shape)

    return whiten


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize("name", NORMS)
def test_a_peak_in_the_first_element(hardware, name, layout):
    x = randn(2, 4, 64, 64)
    x[..., 0, 0] = 6e5 + 8e5j
    assert_matches(
        NORMS[name][0],
        by_singular_vectors(name),
        layout(x).to(hardware).requires_grad_(),
        limit=1e-5,
    )


@pytest.mark.parametrize("name", NORMS)
def test_a_peak_in_a_small_set(backend, name):
    x = randn(1, 2, 24, 24)
    x[..., 0, 0] = 3e5 + 4e5j
    assert_matches(
        NORMS[name][0], by_singular_vectors(name), x.to(backend).requires_grad_(), limit=1e-5
    )


@pytest.mark.parametrize("scale", [1e3, 1e4, 1e5])
@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("on", ON_CPU)
def test_large_collinear_parts(on, name, scale):
    x = torch.randn(3, 4, 9, 7) * scale * (0.6 + 0.8j)
    with backends.forced(on):
        for laid_out in x, channels_last(x):
            assert_matches(
                NORMS[name][0], by_singular_vectors(name), laid_out.requires_grad_(), limit=1e-5
            )


@pytest.mark.parametrize("scale", [1, 1e4, 1e5])
def test_evaluation_keeps_the_direction_that_collinear_parts_have(backend, scale):
    """Across it lies only the input's rounding, which float32 statistics cannot follow."""
    r = torch.randn(500, 2)
    x, layer = (
        (r * scale * (0.6 + 0.8j)).to(backend),
        ck.nn.BatchNorm1d(2, momentum=1, affine=False),
    )
    layer.to(backend)(x)
    y = layer.eval()(x).cpu() * (0.6 - 0.8j)
    assert_close(y.real, (r - r.mean(0)) / r.std(0), 1e-5)
    assert y.imag.abs().max() <= 2 * 2.0**-23 * x.abs().max() / layer.eps**0.5


@pytest.fixture
def single_precision(monkeypatch):
    """The fallback as it runs on every device but the CPU."""
    monkeypatch.setattr(definition, "working_dtype", lambda x: x.real.dtype)
    with backends.forced("reference"):
        yield


@pytest.mark.usefixtures("single_precision")
@pytest.mark.parametrize(
    "change", [lambda x: x, lambda x: x + (1e4 - 2e4j), lambda x: 1e18 * x, torch.real]
)
def test_the_fallback_in_single_precision(change):
    for layer in ck.nn.BatchNorm1d(4), ck.nn.GroupNorm(2, 4, whiten=False), ck.nn.LayerNorm(50):
        x = change(correlated(3, 4, 50))
        assert_layer_matches(trained(layer), x, 1e-5, lambda layer, x: layer(x))


@pytest.mark.usefixtures("single_precision")
def test_that_fallback_loses_no_more_than_the_input_has():
    x = 30 * torch.randn(3, 4, 9, 7) * (0.6 + 0.8j)
    limit = 2.0**-23 * 30 / 1e-5**0.5
    assert_matches(NORMS["batch"][0], by_singular_vectors("batch"), x.requires_grad_(), limit=limit)


@pytest.mark.parametrize("derivative", [False, True])
def test_off_the_cpu_that_fallback_has_no_double_as_large_as_the_input(derivative):
    sizes = []

    class Doubles(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and result.dtype in (
                torch.float64,
                torch.complex128,
            ):
                sizes.append(result.numel())
            return result

    x = torch.empty(8, 4, 100, dtype=torch.complex64, device="meta")
    arguments = x, None, None, None, "relu", (), None, 0, "whiten", 1e-5
    with Doubles():
        definition.pull_back(*arguments, x, None) if derivative else definition.normalize(
            *arguments
        )
    assert 0 < max(sizes) <= 4 * 6
