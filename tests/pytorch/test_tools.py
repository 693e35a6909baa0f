"""Counters, tracers and offloading see our layers as they see torch's."""

import copy

import pytest
import torch
from torch import fx, nn
from torch.nn.utils import prune
from torch.utils.flop_counter import FlopCounterMode

import cplx_kernels as ck
from cplx_kernels._ops.product import definition
from tests.oracle import activation_for, assert_close, randn, widen
from tests.pytorch.models import assert_same, batch, results, seeded_model


@pytest.mark.parametrize(
    ("ours", "theirs", "shapes"),
    [
        (lambda x, w: ck.linear(x, w, None, "relu"), nn.functional.linear, [(2, 3, 5), (7, 5)]),
        (ck.matmul, torch.matmul, [(2, 3, 5), (2, 5, 7)]),
        (ck.grouped_linear, definition.grouped_linear, [(3, 2, 5), (2, 7, 5)]),
        (ck.modewise_linear, ck.reference.modewise_linear, [(3, 5, 2, 4), (5, 7, 2, 4)]),
    ],
)
def test_flops_are_counted_as_torchs(backend, ours, theirs, shapes):
    def count(function):
        with FlopCounterMode(display=False) as counter:
            y = function(*(randn(*shape, device=backend).requires_grad_() for shape in shapes))
            forward = counter.get_total_flops()
            y.real.sum().backward()
        return forward, counter.get_total_flops()

    assert 0 < count(theirs)[0] < count(theirs)[1]
    assert count(ours) == count(theirs)


def test_torchinfo_counts_fused_layers():
    torchinfo = pytest.importorskip("torchinfo")
    ours = nn.Sequential(ck.nn.Linear(5, 7, activation="tanh"), ck.nn.Linear(7, 3))
    first, last = nn.Linear(5, 7, dtype=torch.complex64), nn.Linear(7, 3, dtype=torch.complex64)
    found, right = (
        torchinfo.summary(model, input_data=randn(4, 5), verbose=0)
        for model in (ours, nn.Sequential(first, nn.Tanh(), last))
    )
    assert right.total_mult_adds == 4 * (42 + 24)
    for total in ("total_mult_adds", "total_params", "total_param_bytes", "total_output_bytes"):
        assert getattr(found, total) == getattr(right, total)


def test_a_fused_activation_is_still_reached():
    layer, reached = ck.nn.Linear(2, 2, activation="gabor"), []
    layer.eval().apply(reached.append)
    assert reached == [layer.activation, layer]
    assert list(layer.modules()) == [layer, layer.activation]
    assert not layer.activation.training


def test_fx_traces_every_product(backend):
    model, x = seeded_model().to(backend), batch().to(backend)
    traced = copy.deepcopy(fx.symbolic_trace(model))
    assert_close(traced(x), model(x))


@pytest.mark.parametrize(
    "module", [ck.nn.CReLU(), ck.nn.CReLU(inplace=True), ck.nn.ModReLU(4, -0.5, dim=0)], ids=str
)
def test_fx_traces_an_activation(backend, module):
    z, module = randn(4, 5, device=backend), module.to(backend)
    assert_close(fx.symbolic_trace(module)(z.clone()), widen(module)(widen(z)))


@pytest.mark.parametrize("model", [ck.nn.Dropout(), nn.Sequential(ck.nn.Dropout())])
def test_a_traced_dropout_follows_train_and_eval(model):
    traced, z = fx.symbolic_trace(model), randn(100)
    assert set((traced(z) / z).real.round().tolist()) == {0, 2}
    assert torch.equal(traced.eval()(z), z)


def test_fx_traces_the_loss():
    traced = fx.symbolic_trace(ck.nn.MSELoss())
    assert traced(torch.tensor([4 + 4j, 1j]), torch.tensor([1.0, 0.0])) == 13


def test_offloading_loads_a_fused_activations_parameter(backend):
    accelerate = pytest.importorskip("accelerate")
    model, x = seeded_model().to(backend), batch().to(backend)
    right = model(x)
    accelerate.cpu_offload(model, backend)
    assert model.grouped.activation.bias.is_meta
    assert_close(model(x), right)


@pytest.mark.parametrize("leading", [(), (3,), (2, 3)])
def test_a_wrapped_activation_still_follows_the_layers_features(leading):
    layer, x = ck.nn.Linear(5, 4, activation=activation_for("prelu", 4)), randn(*leading, 5)
    layer.activation.dim, right, calls = 1, layer(x), []
    layer.activation.register_forward_pre_hook(lambda *_: calls.append(1))
    assert_close(layer(x), right)
    assert calls


def test_a_pruned_parameter_of_a_fused_activation_is_renewed():
    layer, x = ck.nn.Linear(5, 4, activation=activation_for("modrelu", 4)), batch()
    twin = copy.deepcopy(layer)
    prune.custom_from_mask(layer.activation, "bias", torch.tensor([1, 0, 1, 0]))
    layer.activation.bias_orig.data.fill_(-0.2)
    twin.activation.bias.data.copy_(torch.tensor([-0.2, 0, -0.2, 0]))
    assert_same(results(layer, layer, x)["y"], twin(x))
