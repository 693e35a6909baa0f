"""What is particular to the norms' Triton kernels. tests/ops/norm has their values."""

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels import gpu
from cplx_kernels._ops.norm import definition
from cplx_kernels.gpu import norm, replay
from tests.ops.norm.cases import assert_layer_matches, channels_last, correlated, trained
from tests.oracle import assert_close

pytestmark = pytest.mark.parametrize("kernel", ["triton"], indirect=True)


@pytest.mark.parametrize(
    ("layer", "shape", "layout"),
    [
        (lambda: ck.nn.BatchNorm1d(2, activation="gelu"), (2, 2, 300), torch.clone),
        (lambda: ck.nn.GroupNorm(2, 34, activation="gelu"), (1, 34, 9, 9), channels_last),
        (lambda: ck.nn.GroupNorm(2, 600, activation="gelu"), (5, 600), torch.clone),
    ],
    ids=["first", "last", "rows"],
)
def test_programs_of_several_steps(kernel, monkeypatch, layer, shape, layout):
    monkeypatch.setattr(replay, "_replays", {})
    monkeypatch.setattr(norm, "_WARPS", 1)
    monkeypatch.setattr(norm, "_MOST_STEPS", 2)
    assert_layer_matches(trained(layer(), kernel), layout(correlated(*shape, device=kernel)))


def test_moments_alone_and_averages_from_other_ranks(kernel):
    x, grad = (correlated(4, 3, 5, device=kernel) for _ in range(2))
    moments, averages = torch.randn(2, 3, 3, 2, dtype=torch.float64, device=kernel)
    plain = None, None, "identity", [], None, 0, "whiten", 1e-5
    assert gpu.normalize(x, moments, *plain, True, None)
    assert_close(moments, definition.moments_of(x, 0, "whiten"), 1e-14)
    expected = definition.pull_back(x, moments, *plain, grad, averages)[:3]
    found = [torch.empty_like(each) for each in expected]
    assert gpu.normalize_backward(x, moments, *plain, grad, averages, *found, None)
    for a, b in zip(found, expected, strict=True):
        assert_close(a, b)
