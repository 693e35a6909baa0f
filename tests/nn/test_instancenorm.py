import pytest
import torch
from torch import nn

import cplx_kernels as ck
from tests.ops.norm.cases import assert_layer_matches, correlated, textbook, trained
from tests.oracle import assert_close


def as_group_norm(layer, x):
    group = ck.nn.GroupNorm(3, 3, dtype=torch.complex128, activation=layer.activation)
    group.weight, group.bias = layer.weight, layer.bias
    return textbook(group, x)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_it_whitens_each_channel_of_each_sample(hardware, axes):
    layer = getattr(ck.nn, f"InstanceNorm{axes}d")(3, affine=True, activation="gelu")
    x = correlated(2, 3, *[(30,), (5, 6), (2, 3, 5)][axes - 1], device=hardware)
    assert_layer_matches(trained(layer, hardware), x, definition=as_group_norm)
    assert_close(layer(x[1]), layer(x)[1])


def test_without_whitening_it_is_two_of_torchs():
    options = {"momentum": 0.3, "track_running_stats": True}
    ours, parts = ck.nn.InstanceNorm1d(3, whiten=False, **options), nn.InstanceNorm1d(6, **options)
    parts.running_var.fill_(0.5)
    assert list(ours.state_dict()) == list(parts.state_dict())
    for training in True, True, False:
        x = correlated(4, 3, 9)
        expected = parts.train(training)(torch.cat([x.real, x.imag], 1))
        assert_close(ours.train(training)(x), torch.complex(*expected.chunk(2, 1)))


def test_it_is_no_batch_norm_to_convert():
    layer = ck.nn.InstanceNorm2d(3)
    assert ck.nn.SyncBatchNorm.convert_sync_batchnorm(layer) is layer


def test_misuse():
    with pytest.raises(RuntimeError, match=r"input has shape \[3, 4\], but must have 4 dimensions"):
        ck.nn.InstanceNorm2d(3)(correlated(3, 4))
    with pytest.raises(ValueError, match="more than one value"):
        ck.nn.InstanceNorm1d(3)(correlated(2, 3, 1))
