"""An epoch of the study's MNIST k = 4 model: the fused layers against torch's complex Linear.

Both sides have the same initial weights, batches, loss and optimizer. Torch's side gets its images
already complex, outside the timing, and the fastest plain-torch form of each activation.
"""

import os
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import cplx_kernels as ck
from cplx_mlp import MLP, capacity, data
from cplx_mlp.recipes import RECIPES

ACTIVATIONS = {
    "relu": lambda z: torch.view_as_complex(torch.view_as_real(z).relu()),
    "tanh": torch.tanh,
}


class Native(torch.nn.Module):
    def __init__(self, model, activation):
        super().__init__()
        self.activation = ACTIVATIONS[activation]
        self.layers = torch.nn.ModuleList(
            torch.nn.Linear(layer.in_features, layer.out_features, dtype=torch.complex64)
            for layer in model.layers
        )
        self.load_state_dict(model.state_dict())

    def forward(self, z):
        *hidden, last = self.layers
        for layer in hidden:
            z = self.activation(layer(z))
        return torch.view_as_real(last(z)).square().sum(-1)


@pytest.fixture(scope="module")
def mnist():
    folder = os.environ.get("CPLX_TEST_DATA")
    if not folder or not Path(folder, "mnist").is_dir():
        pytest.skip("CPLX_TEST_DATA names no folder with mnist")
    return data.load("mnist", Path(folder)).scaled(torch.complex64, torch.device("cpu"))[0]


@pytest.mark.parametrize("side", ["ours", "native"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_epoch(benchmark, mnist, activation, side):
    x, y = mnist
    torch.manual_seed(0)
    model = MLP(capacity.matched_sizes(784, 10, 4, 64), activation, output="abs2")
    RECIPES["stable"].start(model, x[:2048])
    benchmark.group = f"MNIST epoch, k=4, {activation}"
    benchmark.extra_info["backend"] = ck.backend_for(model.layers[0].weight)
    if side == "native":
        expected = model(x[:128])
        model, x = Native(model, activation), x.to(torch.complex64)
        torch.testing.assert_close(model(x[:128]), expected, rtol=1e-4, atol=1e-5)
        benchmark.extra_info["backend"] = "torch"
    initial = {name: value.clone() for name, value in model.state_dict().items()}

    def restart():
        torch.manual_seed(0)
        model.load_state_dict(initial)
        # A low rate, since tanh runs here without the recipe's penalty.
        return (ck.optim.Adam(model.parameters(), lr=3e-5),), {}

    def epoch(optimizer):
        for rows in torch.randperm(len(y)).split(128):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x.index_select(0, rows)), y.index_select(0, rows))
            loss.backward()
            optimizer.step()
        return loss.item()

    loss = benchmark.pedantic(epoch, setup=restart, rounds=5, warmup_rounds=1)
    assert loss < 2  # Guessing gives 2.3.
