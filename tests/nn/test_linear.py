"""ck.nn.Linear stands in for torch's complex Linear."""

import pytest
import torch

import cplx_kernels as ck
from tests.oracle import assert_close, randn


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("bias", [True, False])
def test_seeded_state_is_torchs(dtype, bias):
    states = []
    for layer in (ck.nn.Linear, torch.nn.Linear):
        torch.manual_seed(3)
        states.append(layer(7, 5, bias, dtype=dtype).state_dict())
    assert list(states[0]) == list(states[1])
    assert all(torch.equal(states[0][key], states[1][key]) for key in states[0])


def test_loads_and_computes_a_torch_layer(backend):
    theirs = torch.nn.Linear(7, 5, dtype=torch.complex64)
    ours = ck.nn.Linear(7, 5, device=backend, activation="tanh")
    ours.load_state_dict(theirs.state_dict())
    x = randn(9, 7)
    assert_close(ours(input=x.to(backend)), torch.tanh(theirs(x)))
    assert not isinstance(ours, torch.nn.Linear)


def test_a_named_modrelu_is_learnt_with_the_layer():
    layer = ck.nn.Linear(3, 4, dtype=torch.complex128, activation="modrelu")
    layer(randn(5, 3).cdouble()).abs().sum().backward()
    bias = dict(layer.named_parameters())["activation.bias"]
    assert (bias.shape, bias.dtype) == ((1,), torch.float64)
    assert bias.grad.item() == pytest.approx(5 * 4)


def test_meta_device_gives_shapes():
    layer = ck.nn.GroupedLinear(2, 3, 4, device="meta", activation="abs")
    y = layer(torch.empty(5, 6, 2, 3, device="meta"))
    assert (y.shape, y.dtype, y.is_meta) == ((5, 6, 2, 4), torch.float32, True)


def test_weights_edited_through_data_take_effect(kernel):
    layer, x = ck.nn.Linear(40, 40, bias=False, device=kernel), randn(40, 40, device=kernel)
    before = layer(x)
    layer.weight.data.mul_(2)
    assert_close(layer(x), 2 * before)
