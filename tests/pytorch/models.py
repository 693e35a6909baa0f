"""One small model that goes through every op, and the ways in which these tests compare runs."""

import subprocess
import sys
from pathlib import Path

import torch
from torch.utils._pytree import tree_flatten

import cplx_kernels as ck
from tests.oracle import LIMITS, assert_close


class Everything(torch.nn.Module):
    """(batch, 5) real -> (batch, 3) real. Backward reads inputs, outputs and pre-activations."""

    def __init__(self):
        super().__init__()
        self.first = ck.nn.Linear(5, 12, activation=ck.nn.Gabor(1.0, 0.5))
        self.grouped = ck.nn.GroupedLinear(3, 4, 6, activation=ck.nn.ModReLU(6, -0.1))
        self.mix = torch.nn.Parameter(torch.empty(6, 4, dtype=torch.complex64))
        self.shift = torch.nn.Parameter(torch.empty(4, dtype=torch.complex64))
        self.modes = torch.nn.Parameter(torch.empty(3, 2, 3, dtype=torch.complex64))
        self.last = ck.nn.Linear(6, 3, activation="abs2")
        for parameter in self.parameters(recurse=False):
            torch.nn.init.normal_(parameter, std=0.5)

    def forward(self, x):
        z = self.grouped(self.first(x).unflatten(-1, (3, 4)))
        z = ck.matmul(z.conj(), self.mix, self.shift, "split_tanh")
        return self.last(ck.modewise_linear(z[..., 1:], self.modes).flatten(1))


def seeded_model():
    torch.manual_seed(0)
    return Everything()


def batch(rows=7):
    return torch.randn(rows, 5, generator=torch.Generator().manual_seed(rows))


def results(function, model, x):
    """The output, and the gradients of the input and of every parameter."""
    inputs = {"x": x.detach().requires_grad_(), **dict(model.named_parameters())}
    y = function(inputs["x"])
    grad = torch.randn(y.shape, dtype=y.dtype, generator=torch.Generator().manual_seed(0))
    grads = torch.autograd.grad(y, list(inputs.values()), grad)
    return {"y": y.detach(), **dict(zip(inputs, grads, strict=True))}


def assert_same(found, right):
    """Each of two runs may be off by the contract's limit, so they may differ by twice that."""
    (ours, structure), (theirs, expected) = (tree_flatten(_as_lists(t)) for t in (found, right))
    assert structure == expected
    for a, b in zip(ours, theirs, strict=True):
        assert (a.dtype, a.device) == (b.dtype, b.device)
        assert_close(a, b, 2 * LIMITS["highest"])


def _as_lists(tree):
    if isinstance(tree, dict):
        return {key: _as_lists(tree[key]) for key in sorted(tree)}
    return [_as_lists(each) for each in tree] if isinstance(tree, list | tuple) else tree


def run_python(*arguments):
    """Runs a new interpreter in the project's root, and returns what it printed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
