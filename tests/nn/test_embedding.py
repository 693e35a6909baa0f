import pytest
import torch
from torch import nn

import cplx_kernels as ck
from tests.oracle import assert_close, randn

INDICES = torch.tensor([[1, 4, 1], [0, 1, 3]])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padding_idx": -1},
        {"max_norm": 1.5},
        {"scale_grad_by_freq": True},
        {"sparse": True, "padding_idx": 0},
    ],
)
def test_it_is_torchs_on_the_two_parts(options):
    ours, real = ck.nn.Embedding(5, 3, **options), nn.Embedding(5, 6, **options)
    real.load_state_dict({"weight": torch.view_as_real(ours.weight).flatten(1)})
    grad = randn(2, 3, 3)
    y, expected = ours(INDICES), real(INDICES)
    y.backward(grad)
    expected.backward(torch.view_as_real(grad).flatten(-2))
    assert ours.weight.grad.is_sparse == real.weight.grad.is_sparse
    for a, b in (y, expected), (ours.weight, real.weight), (ours.weight.grad, real.weight.grad):
        assert_close(torch.view_as_real(a.to_dense()).flatten(-2), b.to_dense())


def test_a_norm_is_that_of_the_moduli():
    layer = ck.nn.Embedding.from_pretrained(torch.tensor([[3 + 4j, 5j]]), max_norm=1, norm_type=1)
    assert_close(layer(torch.tensor(0)), torch.tensor([0.3 + 0.4j, 0.5j]))


def test_misuse():
    with pytest.raises(RuntimeError, match=r"input is torch\.float32, but must hold indices"):
        ck.nn.Embedding(5, 3)(torch.zeros(2))
    with pytest.raises(RuntimeError, match="must be a complex matrix"):
        ck.nn.functional.embedding(INDICES, torch.zeros(5, 3))
    with pytest.raises(IndexError):
        ck.nn.Embedding(4, 3)(INDICES)
