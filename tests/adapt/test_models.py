"""Small versions of the benchmark's models, and neuraloperator's options."""

import copy

import pytest
import torch

import cplx_kernels as ck
from bench import real_models
from cplx_kernels._ops.spectral import modes as transforms
from tests.adapt.compare import assert_same, check_accelerated, results, sample, shaken

STFT = {"stft_n_filters": 32, "stft_kernel_size": 32, "stft_stride": 16}


@pytest.mark.parametrize(
    ("library", "build", "left"),
    [
        ("torchcvnn", lambda: real_models.mnist_cnn((3, 4), batch=3), set()),
        ("asteroid", lambda: real_models.dcunet("mini", 400, **STFT), {"BoundComplexMask"}),
        (
            "asteroid",
            lambda: real_models.dccrnet("mini", 400, **STFT),
            {"BoundComplexMask"},
        ),
        ("neuralop", lambda: real_models.fno(4, 6, 10), set()),
        ("neuralop", lambda: real_models.fno(4, 6, 10, complex_data=True), set()),
        (None, lambda: real_models.wire(16, 50, 3.0, 2.0), set()),
    ],
    ids=real_models.MODELS,
)
def test_a_model_follows_the_same_path(peer, library, build, left):
    if library:
        peer(f"{library}.__name__")
    old, x = build()
    assert {entry.type for entry in ck.acceleration_report(old) if not entry.accelerated} == left
    new = ck.accelerate(copy.deepcopy(old))
    assert list(new.state_dict()) == list(old.state_dict())
    for model in (old, new):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(2):
            optimizer.zero_grad()
            model(x).abs().square().mean().backward()
            optimizer.step()
    for training in (True, False):
        assert_same(results(new.train(training), x), results(old.train(training), x), 2e-4)


def test_asteroids_blocks_are_fused(peer):
    block = peer("asteroid.masknn.convolutional.DCUNetComplexDecoderBlock")(3, 4, 3, 2, 1)
    assert [e.fused_with for e in ck.acceleration_report(block)] == [None, "activation", None]
    check_accelerated(shaken(block), sample(2, 3, 4, 5))


@pytest.mark.parametrize("by_product", [True, False])
@pytest.mark.parametrize("complex_data", [False, True])
@pytest.mark.parametrize(
    ("modes", "grid", "options", "output_shape"),
    [
        ((6,), (11,), {}, None),
        ((8,), (6,), {"fft_norm": "ortho"}, (9,)),
        ((4, 6), (8, 10), {"bias": False}, None),
        ((5, 5), (9, 7), {"fft_norm": "backward"}, None),
        ((12, 12), (7, 8), {}, None),
        ((4, 4), (8, 8), {"max_n_modes": (7, 6)}, (5, 4)),
        ((6, 6), (8, 6), {"resolution_scaling_factor": 1.5}, None),
        ((4, 8), (5, 6), {}, (3, 10)),
        ((1, 2), (7, 4), {}, (4, 4)),
        ((4, 3, 4), (6, 5, 7), {}, None),
        ((4, 4), (6, 6), {"separable": True}, None),
        ((4, 4), (6, 7), {"factorization": "tucker", "implementation": "factorized"}, None),
    ],
)
def test_a_spectral_convolution(
    peer, monkeypatch, modes, grid, options, output_shape, complex_data, by_product
):
    monkeypatch.setattr(transforms, "by_product", lambda modes, *_: by_product and modes > 0)
    cls = peer("neuralop.layers.spectral_convolution.SpectralConv")
    layer = cls(3, 3 if "separable" in options else 2, modes, complex_data, **options)
    x = sample(2, 3, *grid)
    check_accelerated(layer, x if complex_data else x.real.clone(), output_shape)


def test_the_modes_can_be_changed_afterwards(peer):
    peer("neuralop.FNO")
    old, x = real_models.fno(3, 8, 12)
    new = ck.accelerate(copy.deepcopy(old))
    old.n_modes = new.n_modes = (4, 5)
    assert_same(results(new, x), results(old, x))


@pytest.mark.parametrize("preactivation", [False, True])
def test_complex_blocks(peer, preactivation):
    blocks = peer("neuralop.layers.fno_block.FNOBlocks")(
        4, 4, (4, 4), n_layers=2, complex_data=True, preactivation=preactivation
    )
    check_accelerated(shaken(blocks), sample(2, 4, 6, 5), 0)


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("form", ["trained", "numbers"])
def test_a_gabor_layer(first, form):
    layer = real_models.ComplexGaborLayer(4, 6, 2.0, 1.5, first).requires_grad_()
    if form == "numbers":
        del layer.omega_0, layer.scale_0
        layer.omega_0, layer.scale_0 = 2, 1.5
    check_accelerated(layer, torch.randn(9, 4, dtype=layer.linear.weight.dtype))
