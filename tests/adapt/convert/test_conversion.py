"""Converting models made of torch's layers."""

import copy
import gc
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.nn.activations import as_module

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def linear(kind=nn.Linear, **options):
    return kind(5, 5, **{"dtype": torch.complex64, **options})


def batch():
    return torch.randn(3, 5, dtype=torch.complex64)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_keeps_function_parameters_keys_and_modes(same_function, dtype):
    model = nn.Sequential(linear(), ck.nn.ModReLU(5, -0.2), linear(bias=False), nn.Tanh(), linear())
    ck.cast(model, dtype)
    model[4].weight = model[0].weight
    model[4].bias.requires_grad_(False)
    model[2].eval()
    model[2].note = "mine"
    old, parameters, seed = (
        copy.deepcopy(model),
        list(model.named_parameters()),
        torch.get_rng_state(),
    )

    assert ck.convert(model, precision="highest") is model
    assert torch.equal(torch.get_rng_state(), seed)
    assert [type(layer) for layer in model[::2]] == [ck.nn.Linear] * 3
    assert [model[0].activation.name, model[2].activation.name] == ["modrelu", "tanh"]
    assert [(n, id(p)) for n, p in model.named_parameters()] == [(n, id(p)) for n, p in parameters]
    assert list(model.state_dict()) == list(old.state_dict())
    assert model[4].weight is model[0].weight
    assert not model[4].bias.requires_grad
    assert [layer.training for layer in model] == [True, True, False, True, True]
    assert (model[2].note, model[2].precision) == ("mine", "highest")
    same_function(model, old, dtype=dtype)


def test_an_optimizer_made_before_goes_on_training():
    old = nn.Sequential(linear(), ck.nn.ModReLU(5, -0.2), linear())
    new, x = copy.deepcopy(old), batch()
    for model in (old, new):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for step in range(4):
            if model is new and step == 2:
                ck.convert(model)
            optimizer.zero_grad()
            model(x).abs().mean().backward()
            optimizer.step()
    assert_close(new.state_dict(), old.state_dict())


def test_a_fused_parameter_is_read_from_its_old_key(same_function):
    old = nn.Sequential(linear(), ck.nn.ModReLU(5, -0.4))
    with torch.device("meta"):
        model = ck.convert(nn.Sequential(linear(), ck.nn.ModReLU(5)))
    assert model[0].activation is not None
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin.load_state_dict(old.state_dict(), assign=True)
        same_function(twin, old)
    same_function(lambda x: torch.func.functional_call(model, old.state_dict(), x), old)


# These three cannot be edited in place in plain torch either.
@pytest.mark.parametrize(
    "name", sorted({*ACTIVATIONS} - {"gabor", "gaussian", "lorentzian", "prelu"})
)
def test_the_output_can_still_be_edited_in_place(name, same_function):
    old = nn.Sequential(linear(), as_module(name))
    model = ck.convert(copy.deepcopy(old))
    assert model[0].activation.name == name
    same_function(lambda x: model(x).mul_(2), lambda x: old(x) * 2)


def test_no_copy_is_made_for_a_following_layer_or_for_inference():
    model = ck.convert(nn.Sequential(linear(), ck.nn.CReLU(), linear(), ck.nn.CReLU()))
    y = model[0](batch())
    assert model[1](y) is y
    y = y.detach()
    assert model[3](y) is y


def test_hooks_and_their_handles_survive():
    model, calls = nn.Sequential(linear()), []
    kinds = ["forward_pre", "forward", "full_backward", "load_state_dict_pre"]
    handles = [
        getattr(model[0], f"register_{kind}_hook")(lambda m, *_, k=kind: calls.append((k, type(m))))
        for kind in kinds
    ]
    ck.convert(model)
    gc.collect()
    for _ in range(2):
        model(batch().requires_grad_()).abs().sum().backward()
        model.load_state_dict(model.state_dict())
        assert calls == [(kind, ck.nn.Linear) for kind in kinds]
        for handle in handles:
            handle.remove()


def test_a_pruned_layer_stays_pruned(same_function):
    old, model = nn.Sequential(linear(), nn.Tanh()), nn.Sequential(linear(), nn.Tanh())
    model.load_state_dict(old.state_dict())
    for each in (old, model):
        prune.custom_from_mask(each[0], "weight", torch.eye(5))
    assert ck.convert(model)[0].activation.name == "tanh"
    assert list(model.state_dict()) == list(old.state_dict())
    same_function(model, old)


@pytest.mark.parametrize("kind", [nn.Linear, ck.nn.Linear])
def test_a_layer_held_elsewhere_gains_no_activation(kind):
    layer, x = linear(kind), batch()
    right = layer(x)
    assert_close(ck.convert(nn.Sequential(layer, ck.nn.Abs()))(x), right.abs())
    assert torch.equal(layer(x), right)


def test_a_bare_layer_and_fuse_false():
    layer = linear()
    assert isinstance(ck.convert(layer), ck.nn.Linear)
    assert ck.convert(layer).weight is layer.weight
    model = ck.convert(nn.Sequential(layer, nn.Tanh()), fuse=False)
    assert (model[0].activation, type(model[1])) == (None, nn.Tanh)


def test_the_report_reads_as_lines_and_changes_nothing():
    model = nn.Sequential(linear(), nn.Tanh(), linear(), nn.Flatten(), nn.Linear(5, 5))
    before = pickle.dumps(model)
    assert str(ck.conversion_report(model)).replace("torch.nn.modules.linear.", "").split("\n") == [
        "0 (Linear): swapped, fused with tanh",
        "2 (Linear): swapped; not fused: Flatten is not known to be one of our activations",
        "4 (Linear): left alone: its parameters are torch.float32, not complex64 or complex128",
    ]
    assert str(pickle.loads(before)) == str(model)


def test_misuse_changes_nothing():
    model = nn.Sequential(linear())
    with pytest.raises(ValueError, match="precision"):
        ck.convert(model, precision="low")
    assert type(model[0]) is nn.Linear
    with pytest.raises(TypeError, match="OrderedDict"):
        ck.convert(model.state_dict())


def test_the_place_of_a_fused_activation_can_be_traced():
    holder = ck.convert(nn.Sequential(linear(), nn.Tanh()))[1]
    traced, y = torch.fx.symbolic_trace(holder), batch()
    assert traced(y) is y
    assert traced(y.requires_grad_()) is not y


def test_a_fused_parameter_can_be_offloaded(peer):
    old = nn.Sequential(
        linear(), ck.nn.ModReLU(5, -0.2), linear(), peer("complextorch.modReLU")(-0.1, True)
    )
    model, x = ck.convert(copy.deepcopy(old)), batch()
    peer("accelerate.cpu_offload")(model, "cpu")
    assert_close(model(x), old(x))
    assert all(parameter.is_meta for parameter in model.parameters())
