"""The tile rule, and the script that tunes it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import gpu_tune
from cplx_kernels.gpu import tiles
from cplx_kernels.gpu.launch import Chip
from cplx_kernels.gpu.tiles import Form
from tests.gpu.harness import DEVICE, normal

H100, COMPLEX = Chip(90, 132), Form(1, 2, 2)
sizes = st.integers(1, 200) | st.integers(1, 10**7)


@pytest.mark.parametrize(
    ("groups", "m", "n", "k", "scheme", "split"),
    [
        (1, 128, 207, 207, "3xtf32", False),
        (8, 4140, 96, 96, "3xtf32", False),
        (1, 64, 64, 16384, "3xtf32", True),
        (1, 65536, 181, 2, "fp32", False),
        (1, 65536, 181, 181, "3xfp16", False),
        (1, 181, 181, 65536, "3xfp16", True),
        (1, 4096, 4096, 4096, "3xfp16", False),
    ],
)
def test_routes_on_an_h100(groups, m, n, k, scheme, split):
    plan = tiles.choose(groups, m, n, k, COMPLEX, "highest", "relu", H100)
    assert (plan.scheme, plan.slices > 1) == (scheme, split)


@given(sizes, sizes, sizes, st.sampled_from(list(tiles.PACKED)), st.sampled_from([80, 86, 90, 120]))
def test_plans_fit_the_chip(m, n, k, precision, capability):
    plan = tiles.choose(1, m, n, k, COMPLEX, precision, "relu", Chip(capability, 100))
    assert plan.scheme in ("fp32", tiles.DIRECT[precision], tiles.PACKED[precision])
    assert capability == 90 or not plan.tile.tma
    # K is split only to fill the chip, which bounds the partial sums.
    assert plan.slices == 1 or plan.slices * plan.tile.needed(m, n, COMPLEX) <= 100


def test_the_sweep_checks_and_times_each_candidate(monkeypatch):
    monkeypatch.setattr(gpu_tune, "DIRECT_TILES", [tiles.MEDIUM])
    timer = gpu_tune.microseconds if DEVICE == "cuda" else lambda call: 1.0
    records = gpu_tune.sweep(normal(9, 256), normal(9, 256), "highest", timer)
    assert [record["rows"] for record in records[:2]] == [tiles.SMALL.rows, tiles.MEDIUM.rows]
    assert all(record["error"] < 2e-6 and record["microseconds"] > 0 for record in records)
