"""Ways to a block's insides that lead around the methods. In doubt nothing is fused."""

import copy
import functools

import pytest
import torch
from torch import nn
from torch.nn import Linear as Dense

import cplx_kernels as ck
from tests.adapt.convert.test_conversion import batch, linear


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(linear(), nn.Tanh(), linear())

    def forward(self, x):
        return self.net(x) + self.extra(x)


def first_of(model):
    return model.net[0]


def bare(method):
    return lambda *arguments: method(*arguments)


class Helper(Base):
    def extra(self, x):
        return first_of(self)(x)


class Decorated(Base):
    @bare
    def extra(self, x):
        return self.net[0](x)


class Cached(Base):
    @functools.cached_property
    def extra(self):
        return self.net[0]


class Static(Base):
    @staticmethod
    def first(model):
        return model.net[0]

    def extra(self, x):
        return self.first(self)(x)


class ByName(Base):
    def extra(self, x):
        return getattr(self, "NET".lower())[0](x)


class Children(Base):
    def extra(self, x):
        return next(self.children())[0](x)


class Runner:
    def __init__(self, net):
        self.net = net

    def __call__(self, x):
        return self.net[0](x)


def holding(extra):
    model = Base()
    model.extra = extra(model)
    return model


def hooked():
    model = holding(lambda m: torch.neg)
    model.register_forward_hook(lambda m, args, y: y + m.net[0](*args))
    return model


REACHING = {
    **{cls.__name__: cls for cls in (Helper, Decorated, Cached, Static, ByName, Children)},
    "lambda": lambda: holding(lambda m: lambda x: m.net[0](x)),
    "list": lambda: holding(lambda m: lambda x, nets=[m.net]: nets[0][0](x)),
    "partial": lambda: holding(lambda m: functools.partial(Helper.extra, m)),
    "object": lambda: holding(lambda m: Runner(m.net)),
    "hook": hooked,
}


def assert_unchanged_by_convert(model):
    x = batch()
    right = model(x)
    if isinstance(model, Cached):
        del model.extra
    torch.testing.assert_close(ck.convert(model)(x), right)


@pytest.mark.parametrize("name", REACHING)
def test_a_block_within_reach_is_not_fused(name):
    model = REACHING[name]()
    entry = ck.conversion_report(model)[0]
    assert (entry.swapped, entry.activation) == (True, None)
    assert "than call it" in entry.reason
    assert_unchanged_by_convert(model)


class Innocent(Base):
    def __init__(self):
        super().__init__()
        self.sizes, self.scale = [5, 5], lambda x: 2 * x
        self.net.apply(self._init_weights)

    def _init_weights(self, module):
        if isinstance(module, nn.Linear):
            nn.init.zeros_(module.bias)

    @staticmethod
    def halve(x):
        return torch.div(x, 2)

    @torch.enable_grad()
    def extra(self, x):
        return self.halve(self.scale(x)) if isinstance(x, torch.Tensor) else 0


def test_ordinary_code_does_not_stand_in_the_way():
    model = Innocent()
    assert ck.conversion_report(model)[0].activation == "tanh"
    assert_unchanged_by_convert(model)


class Stack(nn.Module):
    def __init__(self, is_layer=None):
        super().__init__()
        self.layers, self.is_layer = nn.ModuleList([linear(), linear()]), is_layer

    def forward(self, x):
        for layer in self.layers:
            x = torch.tanh(layer(x)) if self.is_layer(layer) else layer(x)
        return x


class AsksTheClass(Stack):
    def forward(self, x):
        for layer in self.layers:
            x = torch.tanh(layer(x)) if isinstance(layer, nn.Linear) else layer(x)
        return x


KINDS = (Dense, nn.Conv1d)


def is_known(module):
    return type(module) in KINDS


def listed():
    model = Stack()
    model.is_layer = [model.layers[0], model.layers[1]].__contains__
    return model


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (AsksTheClass, "isinstance"),
        (lambda: Stack(lambda m: isinstance(m, Dense)), "isinstance"),
        (lambda: Stack(lambda m: is_known(m)), "isinstance"),
        (lambda: Stack(lambda m: not isinstance(m, ck.nn.Linear)), "isinstance"),
        (listed, "as in a list"),
    ],
)
def test_a_layer_whose_class_or_identity_may_be_tested_is_left_alone(make, reason):
    model = make()
    assert [(e.swapped, reason in e.reason) for e in ck.conversion_report(model)] == [(0, 1)] * 2
    assert_unchanged_by_convert(model)


def fc_r_of(model):
    return model.fc.fc_r


class ReadsAPart(nn.Module):
    def forward(self, x):
        return self.fc(x) + fc_r_of(self)(x.real)


def test_a_peers_part_that_a_helper_reads_stays(peer):
    model = ReadsAPart()
    model.fc = peer("complexPyTorch.ComplexLinear")(5, 5)
    assert "use fc.fc_r" in ck.conversion_report(model)[0].reason
    assert_unchanged_by_convert(model)


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(linear(), nn.Tanh(), ck.nn.Dropout(), ck.nn.Abs())
        self.norm, self.calls = nn.BatchNorm1d(5), 0

    def forward(self, x, gain=1):
        self.calls += 1
        return {"y": self.norm(self.net(x.mul_(gain))) * self.calls, "calls": self.calls}


@pytest.mark.parametrize("pack", [lambda x: x, lambda x: (x, 2), lambda x: {"x": x, "gain": 2}])
def test_example_inputs_leave_no_trace(pack):
    model, x = Noisy(), batch()
    buffers, seed = list(model.buffers()), torch.get_rng_state()
    before = copy.deepcopy((model.state_dict(), x))
    assert ck.convert(model, precision="medium", example_inputs=pack(x)) is model
    assert (model.net[0].activation.name, model.net[0].precision) == ("tanh", "medium")
    torch.testing.assert_close((model.state_dict(), x), before, rtol=0, atol=0)
    assert list(map(id, model.buffers())) == list(map(id, buffers))
    assert torch.equal(torch.get_rng_state(), seed)
    assert model.calls == 0


@pytest.mark.parametrize(
    ("is_layer", "error", "message"),
    [
        (lambda m: not hasattr(m, "precision"), RuntimeError, "undone: output 0 moves by"),
        (lambda m: 1 / (not hasattr(m, "precision")), ZeroDivisionError, "zero"),
    ],
)
def test_a_conversion_that_changes_the_output_is_undone(is_layer, error, message):
    model, x = nn.Sequential(linear(), ck.nn.ModReLU(5, -0.1), Stack(is_layer)), batch()
    model[0].register_load_state_dict_pre_hook(lambda module, *_: module.weight)
    modules, right = list(model.modules()), model(x)
    with pytest.raises(error, match=message):
        ck.convert(model, example_inputs=(x,))
    assert list(model.modules()) == modules
    assert torch.equal(model(x), right)
    assert [hook.module() for hook in model[0]._load_state_dict_pre_hooks.values()] == [model[0]]


def test_example_inputs_that_check_nothing_are_refused():
    with pytest.raises(ValueError, match="returns no tensor"):
        ck.convert(Runs(lambda x: None), example_inputs=batch())
    with pytest.raises(ValueError, match="lazy"):
        ck.convert(nn.LazyLinear(3), example_inputs=torch.ones(2))


class Runs(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward
