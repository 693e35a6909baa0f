import inspect

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.nn.activations import as_module
from tests.oracle import randn

F = ck.nn.functional


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_is_its_module(name):
    module, z = as_module(name), 0.1 * randn(3, 4)
    assert torch.equal(getattr(F, name)(z, *module.parameters()), module(z))


@pytest.mark.parametrize(
    "name", [n for n in F.__all__ if inspect.isfunction(getattr(torch.nn.functional, n, None))]
)
def test_the_arguments_are_torchs_in_torchs_order(name):
    ours, theirs = (
        list(inspect.signature(getattr(f, name)).parameters.values())
        for f in (F, torch.nn.functional)
    )
    ours = [p.name for p in ours if p.kind is p.POSITIONAL_OR_KEYWORD]
    theirs = [
        p.name
        for p in theirs
        if p.kind is p.POSITIONAL_OR_KEYWORD and p.name not in ("size_average", "reduce")
    ]
    assert ours[: len(theirs)] == theirs[: len(ours)]


def test_in_place_and_misuse():
    z = torch.tensor([1 - 2j])
    assert F.relu(z, inplace=True) is z
    assert z.tolist() == [1]
    with pytest.raises(ValueError, match="probability"):
        F.dropout(z, 1.5)
    with pytest.raises(ValueError, match="reduction"):
        F.mse_loss(z, z, "all")
    with pytest.raises(ValueError, match="lambd"):
        F.softshrink(z, -1)
