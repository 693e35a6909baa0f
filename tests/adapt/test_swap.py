"""Nothing but `type(m) is` tells that a module has another class."""

import abc
import copy
import io
import pickle
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.testing import assert_close

import cplx_kernels as ck
from cplx_kernels._adapt import swap
from tests.adapt.compare import linear, ops_of, sample

PRODUCT = "cplx_kernels._product"


@pytest.mark.parametrize("mixin", [(), (abc.ABC,)])
def test_no_registry_hears_of_the_subclass(mixin):
    heard = []

    class Meta(abc.ABCMeta):
        def __init__(cls, *args, **options):
            heard.append(cls)

    class Registered(*mixin, nn.Module, metaclass=Meta):
        def __init_subclass__(cls, *, key):
            heard.append(key)

    class Layer(Registered, nn.Linear, key="layer"):
        pass

    before, x = list(heard), sample(2, 5)
    layer = ck.accelerate(Layer(5, 5, dtype=torch.complex64))
    assert PRODUCT in ops_of(layer, x)
    assert type(layer).__mro__[1:] == Layer.__mro__
    assert not isinstance(Layer(1, 1), type(layer))
    assert isinstance(Layer(1, 1), Registered)
    assert type(ck.restore(layer)) is Layer
    assert list(map(id, heard)) == list(map(id, before))


def test_nor_of_a_parametrized_one():
    class Layer(nn.Linear):
        heard = 0

        def __init_subclass__(cls):
            Layer.heard += 1

    layer = parametrizations.spectral_norm(Layer(5, 5, dtype=torch.complex64))
    assert PRODUCT in ops_of(ck.accelerate(layer), sample(2, 5))
    assert PRODUCT not in ops_of(ck.restore(layer), sample(2, 5))
    assert Layer.heard == 1


def test_an_error_half_way_changes_nothing(monkeypatch):
    model = nn.Sequential(ck.accelerate(linear()), linear(), nn.Conv1d(1, 1, 1, dtype=torch.cfloat))
    before, derive = [id(type(m)) for m in model.modules()], swap.derive

    def fail(base, *rest):
        if base is nn.Conv1d:
            raise KeyboardInterrupt
        return derive(base, *rest)

    swap._subclass.cache_clear()
    monkeypatch.setattr(swap, "derive", fail)
    with pytest.raises(KeyboardInterrupt):
        ck.accelerate(model, precision="high")
    assert [id(type(m)) for m in model.modules()] == before


def test_each_class_has_its_own_count_of_compilations():
    graphs, x = [], sample(2, 5)
    for index in range(10):
        layer = type(f"Layer{index}", (nn.Linear,), {})(5, 5, dtype=torch.complex64)
        right = layer(x)
        compiled = torch.compile(
            ck.accelerate(layer), fullgraph=True, backend=lambda g, _: graphs.append(g) or g
        )
        assert_close(compiled(x), right)
    assert ["cplx_kernels.linear" in graph.code for graph in graphs] == [True] * 10


def test_a_compiled_model_follows_a_later_patch(monkeypatch):
    model, x = ck.accelerate(nn.Sequential(linear(), nn.Tanh())), sample(2, 5)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    compiled(x)
    monkeypatch.setattr(nn.Linear, "forward", lambda self, x: 2 * x)
    assert_close(compiled(x), torch.tanh(2 * x))


@pytest.mark.parametrize("change", [ck.accelerate, ck.convert])
def test_weights_only_needs_only_the_users_own_classes(change):
    model, x = change(nn.Sequential(linear(), ck.nn.ModReLU(5, -0.1))), sample(2, 5)
    torch.save(model, file := io.BytesIO())
    with torch.serialization.safe_globals([nn.Sequential, nn.Linear, ck.nn.Linear, ck.nn.ModReLU]):
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert torch.equal(loaded(x), model(x))
    assert ops_of(loaded, x) == ops_of(model, x)


def test_weights_only_opens_a_released_file():
    path = Path(__file__).parents[1] / "released" / "0.2.0" / "accelerated.pt"
    named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    assert {name.split(".modules.")[0].split(".activations.")[0] for name in named} == {
        "torch.nn",
        "cplx_kernels.nn",
    }


def test_a_pickle_cannot_have_other_things_built():
    with pytest.raises(TypeError, match=r"must derive from torch\.nn\.Module"):
        swap.rebuilt(dict, None)


def test_each_unpickled_module_is_probed(monkeypatch):
    saved, x = pickle.dumps(ck.accelerate(nn.ModuleList([linear(bias=False), linear()]))), sample(5)
    monkeypatch.setattr(nn.Linear, "forward", lambda self, x: x @ self.weight.T)
    agrees, differs = pickle.loads(saved)
    assert (type(agrees) is nn.Linear, type(differs) is nn.Linear) == (False, True)
    assert_close(differs(x), x @ differs.weight.T)


def test_a_copy_is_not_probed(monkeypatch):
    model = ck.accelerate(linear())
    monkeypatch.delattr(swap, "may_stay")
    assert type(copy.deepcopy(model)) is type(model)
