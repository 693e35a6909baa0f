"""Where the converter stops, and where it need not."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

import cplx_kernels as ck
from tests.adapt.convert.test_conversion import linear

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class OnlyInit(nn.Linear):
    def __init__(self, *sizes, dtype):
        super().__init__(*sizes, bias=False, dtype=dtype)


def edited(edit, module=None):
    module = linear() if module is None else module
    edit(module)
    return module


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: linear(Doubled), "own forward"),
        (lambda: edited(lambda m: setattr(m, "forward", torch.neg)), "forward was replaced"),
        (lambda: parametrizations.orthogonal(linear()), "parametrized"),
        (lambda: nn.LazyLinear(5, dtype=torch.complex64), "LazyLinear"),
        (lambda: linear(dtype=torch.float32), "torch.float32"),
        (lambda: edited(lambda m: setattr(m, "activation", "mine")), "attribute 'activation'"),
        (lambda: edited(lambda m: m.register_backward_hook(print)), "register_backward_hook"),
    ],
)
def test_what_is_unsafe_is_left_alone_with_a_reason(make, reason):
    model = nn.Sequential(make(), nn.Tanh())
    before = list(model)
    (entry,) = ck.conversion_report(model)
    assert not entry.swapped
    assert reason in entry.reason
    assert list(ck.convert(model)) == before


class Residual(nn.Sequential):
    def forward(self, x):
        return self[1](self[0](x) + x)


class Calls(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(linear(OnlyInit), nn.Tanh())

    def forward(self, x):
        return self.net(x)


class Indexes(Calls):
    @torch.enable_grad()
    def forward(self, x):
        return sum([self.net[0](x) for _ in range(2)])


def twice():
    layer = linear()
    return nn.Sequential(layer, nn.Tanh(), layer)


def hooked(index, kind):
    model = nn.Sequential(linear(), nn.Tanh())
    getattr(model[index], f"register_{kind}_hook")(lambda *_: None)
    return model


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (twice, "used twice"),
        (lambda: hooked(0, "forward"), "hook"),
        (lambda: hooked(0, "full_backward"), "hook"),
        (lambda: hooked(1, "forward_pre"), "hook"),
        (lambda: hooked(1, "forward"), "hook"),
        (lambda: Residual(linear(), nn.Tanh()), "in order"),
        (Indexes, "do more with net"),
        (lambda: nn.Sequential(linear(), nn.Sigmoid()), "Sigmoid is not known"),
    ],
)
def test_swaps_without_fusing(same_function, make, reason):
    old = make()
    (entry,) = ck.conversion_report(old)
    assert (entry.swapped, entry.activation) == (True, None)
    assert reason in entry.reason
    model = ck.convert(copy.deepcopy(old))
    assert [m.activation for m in model.modules() if hasattr(m, "weight")] == [None]
    same_function(model, old)


def test_a_shared_block_or_activation_is_fused(same_function):
    block, activation = Calls(), ck.nn.ModReLU(bias=-0.1)
    old = nn.Sequential(block, block, linear(), activation, linear(ck.nn.Linear), activation)
    assert [e.activation for e in ck.conversion_report(old)] == ["tanh", "modrelu", "modrelu"]
    model = ck.convert(ck.convert(copy.deepcopy(old)))
    assert list(model.state_dict()) == list(old.state_dict())
    same_function(model, old)
