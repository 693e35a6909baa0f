"""The time to align two unrelated models with four hidden layers of 512 units."""

import pytest
import torch

from cplx_mlp import MLP, canonical


@pytest.mark.parametrize("activation", ["relu", "abs"])
def test_align(benchmark, activation):
    torch.manual_seed(0)
    model, target = (MLP([784, *[512] * 4, 10], activation, output="abs2") for _ in range(2))
    aligned = benchmark.pedantic(canonical.align, (model, target))
    x = torch.randn(8, 784)
    torch.testing.assert_close(aligned(x), model(x))
