import pytest
import torch

import cplx_kernels as ck
from cplx_kernels._ops.norm.batch import normalize_batch
from tests.ops.norm.cases import assert_layer_matches, correlated, trained
from tests.oracle import assert_close, randn, widen


def covariances(x, correction):
    pairs = torch.view_as_real(widen(x).transpose(0, 1).flatten(1))
    return torch.stack([channel.T.cov(correction=correction) for channel in pairs])


def test_the_state_and_its_start():
    state = ck.nn.BatchNorm2d(3).state_dict()
    assert list(state) == ["weight", "bias", "running_mean", "running_var", "num_batches_tracked"]
    assert_close(state["weight"], torch.eye(2).expand(3, 2, 2) / 2**0.5)
    assert torch.equal(state["running_var"], torch.eye(2).expand(3, 2, 2) / 2)
    for name in "bias", "running_mean":
        assert torch.equal(state[name], torch.zeros(3, dtype=torch.complex64))
    split = ck.nn.BatchNorm2d(3, whiten=False, dtype=torch.complex128)
    assert split.weight.shape == split.running_var.shape == (3, 2)
    assert split.weight.dtype == torch.float64


@pytest.mark.parametrize("momentum", [0.3, None])
@pytest.mark.parametrize("track", [True, False])
def test_the_split_norm_is_two_of_torchs(hardware, momentum, track):
    ours = ck.nn.BatchNorm2d(3, 1e-3, momentum, False, track, hardware, whiten=False)
    parts = [torch.nn.BatchNorm2d(3, 1e-3, momentum, False, track, hardware) for _ in range(2)]
    if track:
        ours.running_var.fill_(1)
    for training in True, True, True, False:
        x = correlated(4, 3, 5, 2, device=hardware)
        expected = torch.complex(parts[0].train(training)(x.real), parts[1].train(training)(x.imag))
        assert_close(ours.train(training)(x), expected)
    if track:
        assert ours.num_batches_tracked == 3
        assert_close(ours.running_var, torch.stack([part.running_var for part in parts], 1))


def test_running_statistics(backend):
    layer, x = ck.nn.BatchNorm2d(3, device=backend), correlated(4, 3, 5, 2, device=backend)
    layer(x.requires_grad_())
    assert_close(layer.running_mean, 0.1 * x.mean((0, 2, 3)))
    assert_close(layer.running_var, 0.45 * torch.eye(2) + 0.1 * covariances(x, 1))
    assert not any(buffer.requires_grad for buffer in layer.buffers())


def test_evaluation_whitens_with_the_running_statistics(backend):
    def definition(layer, x):
        values, vectors = torch.linalg.eigh(layer.running_var + layer.eps * torch.eye(2))
        matrices = layer.weight @ vectors @ values.rsqrt().diag_embed() @ vectors.mT
        centred = torch.view_as_real(x - layer.running_mean[:, None])
        z = torch.view_as_complex(centred @ matrices.mT) + layer.bias[:, None]
        return layer.activation(z)

    layer = trained(ck.nn.BatchNorm1d(3, momentum=0.8, activation="cardioid"), backend)
    layer(correlated(6, 3, 4, device=backend))
    before = layer.running_var.clone()
    for shape in (1, 3, 1), (2, 3, 20):
        assert_layer_matches(layer.eval(), randn(*shape, device=backend), definition=definition)
    assert torch.equal(layer.running_var, before)


def test_another_divisor(backend):
    x = correlated(5, 3, device=backend)
    y, moments = normalize_batch(x, None, None, 0.0, correction=1)
    assert_close(covariances(y, 1), torch.eye(2).expand(3, 2, 2), 1e-5)
    assert_close(moments[:, 1:], covariances(x, 0))


def test_one_value_a_channel_is_refused_and_changes_nothing():
    layer = ck.nn.BatchNorm1d(3)
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        layer(randn(1, 3))
    assert layer.num_batches_tracked == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ck.nn.BatchNorm2d(3)(x), r"expected 4D input \(got 3D"),
        (lambda x: ck.nn.BatchNorm1d(4)(x), r"must have shape \[3\]"),
        (lambda x: ck.nn.BatchNorm1d(3)(x.cdouble()), "ck.cast"),
        (lambda x: ck.nn.BatchNorm1d(3, device="meta")(x), "same device"),
        (lambda x: ck.nn.BatchNorm1d(3)(x.real.long()), "int64"),
        (lambda x: ck.nn.BatchNorm1d(3)(x.tolist()), "must be a tensor"),
        (lambda x: ck.nn.BatchNorm1d(3, dtype=torch.float32), "dtype must be"),
        (lambda x: ck.nn.BatchNorm1d(3, eps=-1), "eps"),
        (lambda x: ck.nn.BatchNorm1d(3, activation=ck.nn.ModReLU(5))(x), r"\[1\] or \[3\]"),
        (lambda x: ck.batch_norm(x, None, None), "needed when training is False"),
        (lambda x: ck.batch_norm(x, x[0, :, 0], None, training=True), "both be given"),
        (lambda x: ck.nn.GroupNorm(2, 3), "divisor"),
        (lambda x: ck.group_norm(x, 0), "divisor"),
        (lambda x: ck.nn.LayerNorm(3)(x), "must end in normalized_shape"),
        (lambda x: ck.layer_norm(x, [5], torch.ones(5)), r"\[5, 2, 2\]"),
    ],
)
def test_misuse(call, message):
    with pytest.raises((ValueError, RuntimeError, TypeError), match=message):
        call(randn(2, 3, 5))
