import copy

import pytest
import torch
from torch import nn

import cplx_kernels as ck
from tests.oracle import assert_close, randn, widen

PADDING = torch.tensor([[False] * 5, [False] * 3 + [True] * 2])
CAUSAL = torch.ones(5, 5, dtype=torch.bool).triu(1)


def torchs_with_our_parts(ours):
    layer = nn.TransformerEncoderLayer(8, 2, 6, 0.0, batch_first=True, norm_first=ours.norm_first)
    for name in (
        "self_attn",
        "linear1",
        "linear2",
        "norm1",
        "norm2",
        "dropout",
        "dropout1",
        "dropout2",
    ):
        setattr(layer, name, copy.deepcopy(getattr(ours, name)))
    layer.activation = nn.Identity()
    return layer


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("norm_first", [True, False])
@pytest.mark.parametrize(
    "masks",
    [
        {},
        {"src_key_padding_mask": PADDING},
        {"src_mask": CAUSAL, "is_causal": True},
        {"src_mask": -CAUSAL.float()},
    ],
)
def test_the_layer_is_torchs_with_our_parts(masks, norm_first, training):
    ours = ck.nn.TransformerEncoderLayer(8, 2, 6, 0.0, batch_first=True, norm_first=norm_first)
    theirs, x = widen(torchs_with_our_parts(ours)).train(training), randn(2, 5, 8)
    assert list(ours.state_dict()) == list(nn.TransformerEncoderLayer(8, 2, 6).state_dict())
    with torch.set_grad_enabled(training):
        assert_close(ours.train(training)(x, **masks), theirs(widen(x), **masks), 1e-5)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("training", [True, False])
def test_stacks_of_layers_hide_padding_and_the_future(training):
    layer = ck.nn.TransformerEncoderLayer(8, 2, 6, 0.0, "gelu", batch_first=True)
    ours = nn.TransformerEncoder(layer, 2).train(training)
    theirs = nn.TransformerEncoder(torchs_with_our_parts(layer), 2).train(training)
    x, as_numbers = randn(2, 5, 8), torch.where(PADDING, -torch.inf, 0)
    with torch.set_grad_enabled(training):
        short = ours(x[1:, :3])
        assert_close(ours(x, src_key_padding_mask=PADDING)[1:, :3], short, 1e-5)
        assert_close(theirs(x, src_key_padding_mask=as_numbers)[1:, :3], short, 1e-5)
        assert_close(ours(x, CAUSAL)[:, :3], ours(x[:, :3], CAUSAL[:3, :3]), 1e-5)


def test_each_way_to_give_the_activation():
    x, found = randn(5, 2, 8), []
    for activation in "relu", nn.functional.relu, ck.nn.CReLU(), ck.nn.functional.relu:
        torch.manual_seed(1)
        found.append(ck.nn.TransformerEncoderLayer(8, 2, 6, 0.0, activation)(x))
    assert all(torch.equal(y, found[0]) for y in found)
