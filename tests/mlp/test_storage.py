import json
import os

import pytest
import safetensors.torch
import torch

import cplx_kernels as ck
from cplx_kernels._traits import ACTIVATIONS
from cplx_mlp import MLP, storage
from cplx_mlp.encoding import Encoding, Layout

MODULES = [
    ck.nn.LeakyReLU(0.3),
    ck.nn.Softshrink(0.1),
    ck.nn.Gabor(2.0, 0.5),
    ck.nn.ModReLU(4, -0.1),
    ck.nn.PReLU(4),
    ck.nn.Gabor(2.0, 0.5, learnable=True),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128, torch.float32, torch.float64])
def test_round_trip_keeps_every_bit(path, dtype):
    torch.manual_seed(0)
    x = torch.randn(6, 3, dtype=dtype)
    for i, activation in enumerate([None, *ACTIVATIONS, *MODULES]):
        model = MLP([3, 4, 4, 4], activation, output=activation, bias=i % 2 == 0, dtype=dtype)
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        model.save(path)
        loaded = MLP.load(path)
        assert repr(loaded) == repr(model)
        torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
        assert all(parameter.requires_grad for parameter in loaded.parameters())
        assert torch.equal(loaded(x), model(x))


def test_lazy_strided_and_tied_weights_are_saved_by_value(path):
    model = MLP([4, 4, 4])
    weight = torch.randn(4, 4, dtype=torch.complex64)
    model.layers[0].weight = model.layers[1].weight = torch.nn.Parameter(weight.mH)
    model.save(path)
    for layer in MLP.load(path).layers:
        assert torch.equal(layer.weight, weight.conj_physical().T)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_encoding_travels_with_the_model(path, dtype):
    model = MLP([2, 2])
    model.encoding = Encoding(
        torch.randn(2, dtype=dtype), torch.rand(2).double(), ("[é]", 7), "sigmoid"
    )
    model.save(path)
    assert MLP.load(path).encoding == model.encoding


def test_loading_leaves_the_random_state_alone(path):
    MLP([2, 2]).save(path)
    before = torch.get_rng_state()
    MLP.load(path)
    assert torch.equal(torch.get_rng_state(), before)


def write_format_1(path, version="1", **changes):
    """Spelled out, so that a change of format cannot pass unnoticed."""
    tensors = {
        "layers.0.weight": torch.tensor([[[1.0, 2.0]]]),
        "layers.0.bias": torch.tensor([[0.0, -3.0]]),
    } | changes
    layer = {"dtype": "complex64", "bias": True, "precision": None}
    layer |= {"activation": "leaky_relu", "constants": [0.5]}
    metadata = {"format": "cplx-mlp", "format_version": version, "layers": json.dumps([layer])}
    safetensors.torch.save_file({k: v for k, v in tensors.items() if v is not None}, path, metadata)


def test_format_1_opens(path):
    write_format_1(path)
    assert MLP.load(path)(torch.ones(1, 1)).item() == 1 - 0.5j


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-4]), "truncated"),
        (lambda p: p.write_bytes(b""), "truncated"),
        (lambda p: torch.save({}, p), "not a saved model"),
        (lambda p: safetensors.torch.save_file({"a": torch.ones(1)}, p), "not one from MLP.save"),
        (lambda p: write_format_1(p, version="2"), "version 2.*upgrade"),
        (lambda p: write_format_1(p, **{"layers.0.bias": None}), "lacks 'layers.0.bias'"),
        (lambda p: write_format_1(p, **{"layers.0.bias": torch.ones(3, 2)}), "damaged"),
    ],
)
def test_bad_files_are_named(path, spoil, message):
    write_format_1(path)
    spoil(path)
    with pytest.raises(ValueError, match=f"model.safetensors .*{message}"):
        MLP.load(path)


def test_no_flipped_byte_gives_another_model(path):
    model = MLP([2, 2], output=ck.nn.LeakyReLU(0.25))
    layout = Layout((2,), None, ("a", "b"), ("y",))
    model.encoding = Encoding(*torch.rand(2, 2).double(), ("no", "yes"), layout=layout)
    model.save(path)
    whole, opened = path.read_bytes(), 0
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1
        path.write_bytes(damaged)
        try:
            loaded = MLP.load(path)
        except ValueError as error:
            assert str(error).startswith(str(path))  # noqa: PT017
            continue
        opened += 1
        assert (repr(loaded), loaded.encoding) == (repr(model), model.encoding)
        torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert opened <= len("checksum")


@pytest.mark.parametrize("labels", [(), ("a", "b")])
def test_too_few_or_too_many_labels_are_neither_saved_nor_opened(path, labels):
    model = MLP([1, 1])
    model.encoding = Encoding(torch.zeros(1).double(), torch.ones(1).double(), labels)
    with pytest.raises(ValueError, match=f"1 inputs and {len(labels)} labels"):
        model.save(path)
    path.write_bytes(storage.serialise(model.layers, model.encoding))
    with pytest.raises(ValueError, match=f"is damaged.*1 inputs and {len(labels)} labels"):
        MLP.load(path)


def test_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    MLP([2, 2]).save(path)
    before = path.read_bytes()

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.safetensors"):
        MLP([3, 3]).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
