import importlib
import os
from operator import attrgetter

import pytest
import torch

from bench import real_models
from cplx_kernels._adapt.stages import pools
from tests.adapt.compare import shaken

PEERS = {
    "accelerate": "accelerate",
    "asteroid": "asteroid",
    "neuralop": "neuralop",
    "complexPyTorch": "complexPyTorch.complexLayers",
    "complextorch": "complextorch.nn",
    "cplxmodule": "cplxmodule.nn",
    "torchcomplex": "torchcomplex.nn",
    "torchcvnn": "torchcvnn.nn",
}


@pytest.fixture
def peer():
    """Looks up "peer.Name". A missing peer skips the test, except in CI, where it fails."""
    load = importlib.import_module if os.environ.get("CI") == "true" else pytest.importorskip

    def lookup(name):
        package, _, rest = name.partition(".")
        return attrgetter(rest)(load(PEERS[package]))

    return lookup


@pytest.fixture
def same_function():
    """Asserts that two models agree in their output and in their input's gradient."""

    def check(new, old, features=5, dtype=torch.complex64):
        x = torch.randn(2, 19, features, dtype=dtype, requires_grad=True)
        found, right = new(x), old(x)
        torch.testing.assert_close(found, right, rtol=1e-4, atol=1e-5)
        grad = torch.randn_like(right)
        grads = (torch.autograd.grad(y, x, grad) for y in (found, right))
        torch.testing.assert_close(*grads, rtol=1e-4, atol=1e-5)

    return check


@pytest.fixture
def make(peer, monkeypatch):
    monkeypatch.setattr(pools, "_LEAST_ELEMENTS", 0)

    def build(name, arguments, options):
        package, _, rest = name.partition(".")
        at_hand = {"torch": torch.nn, "wire": real_models}
        cls = getattr(at_hand[package], rest) if package in at_hand else peer(name)
        return shaken(cls(*arguments, **options))

    return build
