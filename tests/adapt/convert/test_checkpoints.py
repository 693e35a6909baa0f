import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import cplx_kernels as ck

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    ("source", "layer", "conv"),
    [
        ("complexPyTorch", "ComplexLinear", "ComplexConv2d"),
        ("complextorch", "Linear", "Conv2d"),
        ("cplxmodule", "CplxLinear", "CplxConv2d"),
        ("torchcomplex", "Linear", "Conv2d"),
    ],
)
def test_other_keys_are_kept_and_named(peer, source, layer, conv):
    others = [peer(f"{source}.{conv}")(2, 2, 3), nn.Linear(2, 2), nn.BatchNorm1d(2)]
    state = nn.Sequential(peer(f"{source}.{layer}")(5, 3), *others).state_dict()
    before = copy.deepcopy(state)
    with pytest.warns(UserWarning, match="kept as they are") as caught:
        converted = ck.convert_state_dict(state, source=source)
    named = str(caught[0].message).split(": ")[1].split(", ")
    assert named == [key for key in state if not key.startswith("0.")]
    assert all(converted[key] is state[key] for key in named)
    assert_close(state, before, rtol=0, atol=0)
    nn.Sequential(ck.nn.Linear(5, 3), *others).load_state_dict(converted)


@pytest.mark.parametrize(
    ("state", "source", "message"),
    [
        ({"a.fc_i.weight": (3, 2)}, "complexPyTorch", "a.fc_i.weight .* fc_r.weight is missing"),
        ({"weight.0": (3, 2), "weight.1": (3, 2), "bias.1": (3,)}, "torchcomplex", "bias.0 is mis"),
        ({"weight.real": (3, 2), "weight.imag": (1, 2)}, "cplxmodule", r"shape \(1, 2\)"),
        ({"weight.real": (3, 2), "weight.imag": (3, 2), "weight": ()}, "cplxmodule", "also become"),
        ({"a.fc_r.weight": (3, 2)}, "cplxmodule", "no linear layer .* a.fc_r.weight"),
        ({}, "torch", "'complexPyTorch'.* got 'torch'"),
    ],
)
def test_bad_checkpoints(state, source, message):
    with pytest.raises(ValueError, match=message):
        ck.convert_state_dict({k: torch.ones(shape) for k, shape in state.items()}, source=source)
