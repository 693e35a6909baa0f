"""Probes are small, leave no trace, and cover the pairs that are fused."""

import copy
import threading

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import cplx_kernels as ck
from cplx_kernels._adapt import table
from tests.adapt.cases import C64
from tests.adapt.compare import assert_same, linear, ops_of, results, sample, shaken


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 4)])
@pytest.mark.parametrize("dim", [0, 1, -1, -2])
@pytest.mark.parametrize("activation", [ck.nn.ModReLU, ck.nn.PReLU])
@pytest.mark.parametrize("layer", [lambda: linear(4, 4), lambda: nn.Conv1d(4, 4, 1, **C64)])
def test_an_activation_is_fused_only_along_its_own_axis(layer, activation, dim, shape):
    # The second pair is there so that the container is taken in any case.
    old = shaken(nn.Sequential(layer(), activation(4, dim=dim), linear(4, 4), ck.nn.CReLU()))
    x = sample(*shape)
    assert_same(results(ck.accelerate(copy.deepcopy(old)), x), results(old, x))


def test_an_axis_that_the_input_lacks_is_still_an_error():
    model = ck.accelerate(nn.Sequential(linear(), ck.nn.ModReLU(5, dim=5), linear(), nn.Tanh()))
    with pytest.raises((IndexError, RuntimeError)):
        model(sample(2, 5))


@pytest.mark.parametrize("early", [True, False])
def test_a_peers_bias_that_runs_along_the_last_axis(peer, early):
    old = nn.Sequential(nn.Conv1d(4, 4, 1, **C64), peer("torchcomplex.modReLU")())
    new, x = copy.deepcopy(old), sample(2, 4, 4)
    if not early:
        ck.accelerate(new)
    old[1].bias = new[1].bias = nn.Parameter(torch.randn(4))
    assert_same(results(ck.accelerate(new) if early else new, x), results(old, x))


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("owner", [nn.Sequential, nn.Tanh, ck.nn.Activation, nn.Linear])
def test_a_patch_within_a_container_is_followed(monkeypatch, owner, early):
    old = nn.Sequential(linear(), nn.Tanh(), linear(), ck.nn.CReLU(), nn.Conv1d(2, 2, 1, **C64))
    new, x, forward = copy.deepcopy(old), sample(3, 2, 5), owner.forward
    if not early:
        ck.accelerate(new)
    monkeypatch.setattr(owner, "forward", lambda self, x: 0.5 * forward(self, x))
    assert_same(results(ck.accelerate(new) if early else new, x), results(old, x))
    if not early:
        monkeypatch.undo()
        assert "aten.tanh" not in ops_of(new, x)


def test_a_method_that_was_bound_before_is_reported():
    model = nn.Sequential(linear(), nn.Conv1d(2, 2, 1, **C64))
    model[1]._conv_forward = model[1]._conv_forward
    assert ck.acceleration_report(model)[1].reason == "a tool has replaced its _conv_forward"


class Largest(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        self.elements = max(self.elements, getattr(result, "numel", int)())
        return result


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("torch.Conv2d", (8, 4, 3), {**C64, "dilation": 360}),
        ("torch.Conv2d", (8, 4, 3), {**C64, "padding": 360, "padding_mode": "reflect"}),
        ("torch.ConvTranspose2d", (8, 4, 3), {**C64, "stride": 360, "output_padding": 359}),
        ("complexPyTorch.ComplexConv2d", (8, 4, 3), {"dilation": 360, "padding": 360}),
        ("complextorch.MagMaxPool2d", (3,), {"dilation": 360}),
        ("complextorch.AdaptiveAvgPool2d", (32,), {}),
    ],
)
def test_a_wide_layer_has_a_small_probe(make, name, arguments, options):
    model = nn.Sequential(make(name, arguments, options), ck.nn.CReLU())
    with Largest() as largest:
        assert ck.acceleration_report(model)[0].accelerated
    assert 0 < largest.elements < 2**15


class Noisy(nn.Module):
    def forward(self, x):
        return nn.functional.dropout(x) + torch.randn_like(x) + torch.randint(9, x.shape)


def test_another_threads_random_numbers_are_its_own(monkeypatch):
    drawn = []

    def meanwhile(module, x):
        thread = threading.Thread(target=lambda: drawn.append(torch.rand(())))
        thread.start()
        thread.join()
        return Noisy.forward(module, x)

    monkeypatch.setattr(table, "_ADAPTERS", dict(table._ADAPTERS))
    monkeypatch.setattr("cplx_kernels._adapt.probe.confirm_not_slower", lambda *_: None)
    ck.register_adapter(Noisy, meanwhile, probe=lambda m: torch.randn(3, 4))
    torch.manual_seed(5)
    assert ck.acceleration_report(Noisy())[0].accelerated
    drawn.append(torch.rand(()))
    torch.manual_seed(5)
    assert len(drawn) > 2
    assert drawn == [torch.rand(()) for _ in drawn]
