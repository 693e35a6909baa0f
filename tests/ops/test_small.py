"""Inference on a small input takes a shorter way, which must give what the long one gives."""

import random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import cplx_kernels as ck
from cplx_kernels._runtime import backends

IMAGE = (2, 4, 5, 6)
LAYERS = {
    "batch": ("small_norm", lambda: ck.nn.BatchNorm2d(4, activation=ck.nn.ModReLU(4, -0.2)), IMAGE),
    "batch, split": ("small_norm", lambda: ck.nn.BatchNorm1d(4, whiten=False), (3, 4)),
    "batch, bare": ("small_norm", lambda: ck.nn.BatchNorm2d(4, affine=False), IMAGE),
    "group": ("small_norm", lambda: ck.nn.GroupNorm(2, 4, activation="abs"), IMAGE),
    "instance": ("small_norm", lambda: ck.nn.InstanceNorm2d(4, affine=True), IMAGE),
    "layer": ("small_norm", lambda: ck.nn.LayerNorm((5, 6), activation="relu"), IMAGE),
    "layer, split": ("small_norm", lambda: ck.nn.LayerNorm(6, whiten=False), (6,)),
    "rms": ("small_norm", lambda: ck.nn.RMSNorm(6), IMAGE),
    "max": ("small_max_pool", lambda: ck.nn.MaxPool2d(3, 2, 1, ceil_mode=True), IMAGE),
    "mean": ("small_on_parts", lambda: ck.nn.AvgPool2d(3, 2, 1), IMAGE),
    "upsample": ("small_on_parts", lambda: ck.nn.Upsample((7, 9), mode="bilinear"), IMAGE),
    "rnn": ("small_gates", lambda: ck.nn.RNN(6, 3, nonlinearity="relu"), (3, 2, 6)),
    "rnn cell": ("small_gates", lambda: ck.nn.RNNCell(6, 3), (6,)),
    "gru": ("small_gates", lambda: ck.nn.GRU(6, 3), (3, 2, 6)),
    "lstm": ("small_gates", lambda: ck.nn.LSTM(6, 3, proj_size=2), (3, 2, 6)),
}


def drawn(name):
    torch.manual_seed(0)
    _, build, shape = LAYERS[name]
    layer, x = build(), torch.randn(3, *shape, dtype=torch.complex64)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    layer(x[0] + 2j * x[0].real + 1)  # This moves the running statistics.
    return layer.eval(), x[1]


@pytest.fixture
def taken(monkeypatch):
    """The names of the entries that have given a result."""
    names = set()
    for name in {entry for entry, *_ in LAYERS.values()}:

        def spy(*arguments, name=name, entry=getattr(backends.binding, name)):  # noqa: B008
            result = entry(*arguments)
            names.update([name] * (result is not None))
            return result

        monkeypatch.setattr(backends.binding, name, spy)
    return names


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", LAYERS)
def test_the_short_way_is_taken_and_agrees_with_complex128(name, mode, taken):
    layer, x = drawn(name)
    before, long_way = x.clone(), layer(x.detach().requires_grad_())
    taken.clear()
    with mode():
        found = layer(x)
    assert taken == {LAYERS[name][0]}
    assert torch.equal(x, before)
    torch.testing.assert_close(found, long_way, rtol=1e-6, atol=1e-6, check_stride=True)
    exact = ck.cast(layer, torch.complex128)(x.to(torch.complex128))
    torch.testing.assert_close(found, exact, rtol=1e-5, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("name", LAYERS)
def test_lazy_and_strided_inputs_give_the_same(name):
    layer, x = drawn(name)
    spread = torch.stack([x, x], -1)[..., 0]
    with torch.no_grad():
        for form in x.conj_physical().conj(), (-x)._neg_view(), spread:
            torch.testing.assert_close(layer(form), layer(x), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", LAYERS)
def test_a_dispatch_mode_sees_every_op(name, taken):
    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), options=None):
            return op(*arguments, **options or {})

    layer, x = drawn(name)
    taken.clear()
    with torch.no_grad(), Watching():
        layer(x)
    assert not taken


@torch.no_grad()
def test_wrong_arguments_still_get_their_message():
    x = torch.randn(IMAGE, dtype=torch.complex64)
    with pytest.raises(RuntimeError, match=r"bias has shape \[3\], but must have shape \[4\]"):
        ck.nn.BatchNorm2d(3).eval()(x)
    with pytest.raises(ValueError, match="must be a divisor"):
        ck.group_norm(x, 3)
    with pytest.raises(ValueError, match="must be a divisor"):
        ck.group_norm(x, 0)
    with pytest.raises(RuntimeError, match="must end in normalized_shape"):
        ck.layer_norm(x, (5,))
    with pytest.raises(RuntimeError, match="must not be empty"):
        ck.layer_norm(x, ())


@torch.no_grad()
def test_random_windows_pool_or_are_refused_as_on_the_long_way():
    def outcome(x, window, **options):
        try:
            return getattr(ck, f"max_pool{x.dim() - 2}d")(x, *window, **options)
        except RuntimeError as error:
            return str(error)

    draw = random.Random(0)
    for _ in range(300):
        axes = draw.randint(1, 3)
        x = torch.randn(1, 2, *[draw.randint(2, 7) for _ in range(axes)], dtype=torch.complex64)
        ranges = (1, 4), (1, 3), (0, 1), (1, 2)
        window = [[draw.randint(*each) for _ in range(axes)] for each in ranges]
        window = [each[0] if draw.random() < 0.5 else each for each in window]
        window.append(draw.random() < 0.5)
        short, long = outcome(x, window), outcome(x, window, return_indices=True)
        assert short == long if isinstance(long, str) else torch.equal(short, long[0]), window


@torch.no_grad()
def test_an_image_without_a_batch_is_not_taken_for_a_batch_of_lines():
    x = torch.randn(IMAGE, dtype=torch.complex64)
    for layer in ck.nn.AvgPool2d(2), ck.nn.AdaptiveAvgPool2d(3), ck.nn.MaxPool2d(2):
        torch.testing.assert_close(layer(x[0]), layer(x)[0])


def test_global_pooling_takes_integers():
    assert ck.adaptive_avg_pool1d(torch.tensor([[[1, 2]]]), 1).item() == 1.5
