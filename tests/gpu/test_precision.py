"""The limits of each scheme, and the two further promises of "highest"."""

import pytest
import torch

from cplx_kernels.gpu import direct, tiles
from cplx_kernels.gpu.tiles import Plan
from tests.gpu.harness import (
    DEVICE,
    HIGHEST,
    LIMITS,
    TMA,
    assert_near,
    error,
    exact,
    multiply,
    normal,
    wide,
)

SCHEMES = [Plan(scheme, tiles.MEDIUM) for scheme in ("3xtf32", "tf32")]
SCHEMES += [Plan(scheme, TMA) for scheme in tiles.PACKED.values()]
every_scheme = pytest.mark.parametrize("plan", SCHEMES, ids=lambda plan: plan.scheme)
every_route = pytest.mark.parametrize("plan", HIGHEST.values(), ids=HIGHEST)


@pytest.fixture
def redone(monkeypatch):
    """The flags with which each packed product asked for tiles to be redone in TF32."""
    flags, run = [], direct.multiply

    def spy(x, w, out, form, plan, redo, tile):
        flags.append(redo.tolist())
        run(x, w, out, form, plan, redo, tile)

    monkeypatch.setattr(direct, "multiply", spy)
    return flags


def spread(count, decades):
    return torch.logspace(-decades / 2, decades / 2, count, device=DEVICE)


def assert_each_output_is_good(x, w, plan):
    bound = wide(x).abs() @ wide(w).abs().mT
    assert ((wide(multiply(x, w, plan)) - exact(x, w)).abs() <= 1e-5 * bound).all()


@every_scheme
def test_limit_at_the_longest_promised_sum(plan):
    x, w = normal(16, 4096), normal(16, 4096)
    assert_near(multiply(x, w, plan), exact(x, w), LIMITS[plan.scheme])


@pytest.mark.parametrize("route", ["direct", "packed"])
def test_terms_of_one_sign_do_not_drift(route):
    """Tensor cores round toward zero, which would add up here."""
    x, w = normal(8, 4096).abs() + 0j, normal(8, 4096).abs() + 0j
    assert_near(multiply(x, w, HIGHEST[route]), exact(x, w), 2e-6)


@every_scheme
@pytest.mark.parametrize(("a", "b"), [(1e-36, 1e36), (3e37, 1e-20), (1e-18, 1e-18), (1e18, 1e18)])
def test_any_overall_scale(plan, a, b):
    x, w = normal(9, 70) * a, normal(9, 70) * b
    assert_near(multiply(x, w, plan), exact(x, w), LIMITS[plan.scheme])


@every_route
@pytest.mark.parametrize("decades", [4, 8, 10, 12, 30])
def test_columns_scaled_against_each_other(plan, decades):
    d = spread(150, decades)
    x, w = normal(20, 150) * d, normal(20, 150) / d
    assert_near(multiply(x, w, plan), exact(x, w), 2e-6)


@every_route
def test_elements_of_any_size(plan):
    def scattered(*shape):
        return normal(*shape) * 10 ** (5 * normal(*shape, real=True)).clamp(-15, 15)

    assert_each_output_is_good(scattered(40, 150), scattered(40, 150), plan)
    # The large elements meet zeros, so the result is made of the small ones.
    x, w = normal(5, 150) * 1e-25, normal(5, 150)
    x[:, ::50], w[:, ::50] = 1e30, 0
    assert_each_output_is_good(x, w, plan)
    assert_each_output_is_good(w, x, plan)


@every_route
@pytest.mark.parametrize(("a", "b"), [(1, 1), (1, 1j), (1j, 1j)])
@pytest.mark.parametrize("decades", [0, 6])
def test_small_part_keeps_the_limit(plan, a, b, decades):
    def nearly_real():
        return torch.complex(normal(20, 150, real=True), 1e-7 * normal(20, 150, real=True))

    x, w = nearly_real() * a * spread(150, decades), nearly_real() * b / spread(150, decades)
    got, want = multiply(x, w, plan), exact(x, w)
    assert error(got.real, want.real) < 2e-6
    assert error(got.imag, want.imag) < 2e-6


@pytest.mark.parametrize("scheme", ["3xfp16", "fp16"])
def test_only_tiles_that_need_more_range_are_redone(scheme, redone):
    x, w = normal(2, 140, 40), normal(2, 69, 40)  # in each group, 2 x 3 strips of 128 x 32
    x[1, 130, 0], w[1, 32:64, 0] = 1e14, 0
    got, want = multiply(x, w, Plan(scheme, TMA)), exact(x, w)
    assert redone == [[0] * 10 + [1, 0]]
    assert_near(got[1, 130, 32:64], want[1, 130, 32:64], LIMITS[scheme])


@pytest.mark.parametrize(
    ("real", "activation"), [("x", "identity"), ("w", "identity"), (None, "real")]
)
def test_redone_tiles_of_real_operands_and_results(real, activation):
    d = spread(40, 24)
    x, w = normal(2, 70, 40, real=real == "x"), normal(2, 70, 40, real=real == "w")
    x[1], w[1] = x[1] * d, w[1] / d
    got, want = multiply(x, w, HIGHEST["packed"], activation=activation), exact(x, w)
    assert_near(got, want.real if activation == "real" else want, 2e-6)


def test_harmless_small_values_and_zeros_stay_in_fp16(redone):
    x, w = normal(30, 100), normal(30, 100)
    x[:, 3], x[7], w[:, 5], w[9] = 1e-30, 0, 1e-20, 0
    assert_near(multiply(x, w, HIGHEST["packed"]), exact(x, w), 2e-6)
    assert redone == [[0]]


@every_scheme
def test_nan_and_infinity_stay_in_their_rows(plan):
    x, w = normal(9, 40), normal(9, 40)
    clean = multiply(x, w, plan, activation="relu")
    # CUDA's own NaN has every bit of its mantissa set, and rounding must not carry out of it.
    torch.view_as_real(x).view(torch.int32)[2, 5, 0] = 0x7FFFFFFF
    x[4, 7] = torch.inf
    got = multiply(x, w, plan, activation="relu")
    assert torch.view_as_real(got[2]).isnan().all()
    assert torch.equal(got[4].real.isinf(), w[:, 7].real > 0)
    others = [0, 1, 3, 5, 6, 7, 8]
    assert torch.equal(got[others], clean[others])


@pytest.mark.parametrize("route", ["direct", "packed"])
def test_the_largest_float_does_not_round_to_infinity(route):
    x, w = normal(3, 20), normal(3, 20) * 0.01
    x[:, 0] = torch.finfo(torch.float32).max
    assert_near(multiply(x, w, HIGHEST[route]), exact(x, w), 2e-6)


@pytest.mark.parametrize("route", ["direct", "packed"])
def test_separate_cross_terms_as_on_blackwell(route, monkeypatch):
    if DEVICE != "cpu":
        pytest.skip("on a GPU, the other tests run the form that it uses")
    monkeypatch.setattr(tiles, "chains", lambda chip: False)
    x, w = normal(9, 100), normal(9, 100)
    assert_near(multiply(x, w, HIGHEST[route]), exact(x, w), 2e-6)
