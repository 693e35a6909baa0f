"""The limits of each scheme, and the two further promises of "highest"."""

import pytest
import torch

from cplx_kernels.gpu import devices, replay, rule
from cplx_kernels.gpu.dense import plan_product
from cplx_kernels.gpu.plan import Chip, make_plan
from cplx_kernels.gpu.routes import NARROW, Route
from cplx_kernels.gpu.views import describe
from scripts.gpu import redo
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

SCHEMES = [Route("direct", scheme, rule.MEDIUM) for scheme in ("3xtf32", "tf32")]
SCHEMES += [Route("packed", scheme, TMA) for scheme in NARROW.values()]
every_scheme = pytest.mark.parametrize("route", SCHEMES, ids=lambda route: route.scheme)
every_route = pytest.mark.parametrize("route", HIGHEST.values(), ids=HIGHEST)


@pytest.fixture
def redone(monkeypatch):
    """The flags with which each packed product asked for tiles to be redone in TF32."""
    flags, call = [], replay.Replay.__call__

    def spy(self, tensors, index):
        workspace, (view,) = [], [a["redo"] for *_, a, _ in self.plan.launches if "tiles" in a]
        with monkeypatch.context() as patch:
            empty = torch.Tensor.new_empty
            patch.setattr(
                torch.Tensor,
                "new_empty",
                lambda *a, **k: workspace.append(empty(*a, **k)) or workspace[-1],
            )
            call(self, tensors, index)
        flags.append(workspace[0][view.offset :][: view.nbytes].view(torch.int32).tolist())

    monkeypatch.setattr(replay.Replay, "__call__", spy)
    return flags


def spread(count, decades):
    return torch.logspace(-decades / 2, decades / 2, count, device=DEVICE)


def assert_each_output_is_good(x, w, route):
    bound = wide(x).abs() @ wide(w).abs().mT
    assert ((wide(multiply(x, w, route)) - exact(x, w)).abs() <= 1e-5 * bound).all()


@every_scheme
def test_limit_at_the_longest_promised_sum(route):
    x, w = normal(4, 4096), normal(4, 4096)
    assert_near(multiply(x, w, route), exact(x, w), LIMITS[route.scheme])


@pytest.mark.parametrize("name", ["direct", "packed"])
def test_terms_of_one_sign_do_not_drift(name):
    """Tensor cores round toward zero, which would add up here."""
    x, w = normal(2, 4096).abs() + 0j, normal(2, 4096).abs() + 0j
    assert_near(multiply(x, w, HIGHEST[name]), exact(x, w), 2e-6)


@every_scheme
@pytest.mark.parametrize(("a", "b"), [(1e-36, 1e36), (3e37, 1e-20), (1e-18, 1e-18), (1e18, 1e18)])
def test_any_overall_scale(route, a, b):
    x, w = normal(9, 70) * a, normal(9, 70) * b
    assert_near(multiply(x, w, route), exact(x, w), LIMITS[route.scheme])


@pytest.mark.parametrize(
    ("name", "decades"),
    [*(("packed", n) for n in (4, 8, 10, 12, 30)), ("packed-split", 12), ("direct-split", 30)],
)
def test_columns_scaled_against_each_other(name, decades):
    """Only the packed route scales anything."""
    d, route = spread(150, decades), HIGHEST[name]
    x, w = normal(20, 150) * d, normal(20, 150) / d
    assert_near(multiply(x, w, route), exact(x, w), 2e-6)


@every_route
def test_elements_of_any_size(route):
    def scattered(*shape):
        return normal(*shape) * 10 ** (5 * normal(*shape, real=True)).clamp(-15, 15)

    assert_each_output_is_good(scattered(16, 150), scattered(16, 150), route)
    # The large elements meet zeros, so the result is made of the small ones.
    x, w = normal(5, 150) * 1e-25, normal(5, 150)
    x[:, ::50], w[:, ::50] = 1e30, 0
    assert_each_output_is_good(x, w, route)
    assert_each_output_is_good(w, x, route)


@pytest.mark.parametrize(
    ("name", "decades"), [("direct", 0), ("direct-split", 6), ("packed", 0), ("packed", 6)]
)
@pytest.mark.parametrize(("a", "b"), [(1, 1), (1, 1j), (1j, 1j)])
def test_small_part_keeps_the_limit(name, a, b, decades):
    def nearly_real():
        return torch.complex(normal(20, 150, real=True), 1e-7 * normal(20, 150, real=True))

    x, w = nearly_real() * a * spread(150, decades), nearly_real() * b / spread(150, decades)
    got, want = multiply(x, w, HIGHEST[name]), exact(x, w)
    assert error(got.real, want.real) < 2e-6
    assert error(got.imag, want.imag) < 2e-6


@pytest.mark.parametrize("scheme", ["3xfp16", "fp16"])
def test_only_tiles_that_need_more_range_are_redone(scheme, redone):
    x, w = normal(2, 140, 40), normal(2, 69, 40)  # in each group, 2 x 3 strips of 128 x 32
    x[1, 130, 0], w[1, 32:64, 0] = 1e14, 0
    got, want = multiply(x, w, Route("packed", scheme, TMA)), exact(x, w)
    assert redone == [[0] * 10 + [1, 0]]
    assert_near(got[1, 130, 32:64], want[1, 130, 32:64], LIMITS[scheme])


@pytest.mark.parametrize(
    ("real", "activation"), [("x", "identity"), ("w", "identity"), (None, "real")]
)
def test_redone_tiles_of_real_operands_and_results(real, activation):
    d = spread(40, 24)
    x, w = normal(2, 9, 40, real=real == "x"), normal(2, 70, 40, real=real == "w")
    x[1], w[1] = x[1] * d, w[1] / d
    got, want = multiply(x, w, HIGHEST["packed"], activation=activation), exact(x, w)
    assert_near(got, want.real if activation == "real" else want, 2e-6)


def test_harmless_small_values_and_zeros_stay_in_fp16(redone):
    x, w = normal(30, 100), normal(30, 100)
    x[:, 3], x[7], w[:, 5], w[9] = 1e-30, 0, 1e-20, 0
    assert_near(multiply(x, w, HIGHEST["packed"]), exact(x, w), 2e-6)
    assert redone == [[0]]


def test_a_gradient_is_redone_only_where_an_output_is_lost(redone):
    """One sample dwarfs the rest. The report's model of the check must flag the same strips."""
    dz, x = normal(50, 70) * 1e-15, normal(50, 40)  # 2 x 2 strips of 64 x 32
    dz[0] *= 1e15
    dz[0, :5].imag = 0
    x[0, :5].imag = 0  # as after a ReLU: some outputs have one part that is all but zero
    x[0, 35] = 0  # and these have nothing but tiny terms
    assert_each_output_is_good(dz.mT, x.mT, HIGHEST["packed"])
    assert redone == [[0, 1, 0, 1]]
    assert redo.flags(dz.mT, x.mT, HIGHEST["packed"]).flatten().tolist() == redone[0]


def test_nearly_real_operands_are_redone_but_real_ones_are_not(redone):
    x, w = (normal(9, 40, real=True) + 0j for _ in range(2))
    x[:, 0] *= 1e-20
    near = x + 1e-12j * normal(9, 40, real=True)
    multiply(x, w, HIGHEST["packed"])
    assert error(multiply(near, w, HIGHEST["packed"]).imag, exact(near, w).imag) < 2e-6
    assert redone == [[0], [1]]
    assert [redo.flags(v, w, HIGHEST["packed"]).item() for v in (x, near)] == [False, True]


@every_scheme
def test_nan_and_infinity_stay_in_their_rows(route):
    x, w = normal(9, 40), normal(9, 40)
    clean = multiply(x, w, route, activation="relu")
    # CUDA's own NaN has every bit of its mantissa set, and rounding must not carry out of it.
    torch.view_as_real(x).view(torch.int32)[2, 5, 0] = 0x7FFFFFFF
    x[4, 7] = torch.inf
    got = multiply(x, w, route, activation="relu")
    assert torch.view_as_real(got[2]).isnan().all()
    assert torch.equal(got[4].real.isinf(), w[:, 7].real > 0)
    others = [0, 1, 3, 5, 6, 7, 8]
    assert torch.equal(got[others], clean[others])


@pytest.mark.parametrize("name", ["direct", "packed"])
def test_the_largest_float_does_not_round_to_infinity(name):
    x, w = normal(3, 20), normal(3, 20) * 0.01
    x[:, 0] = torch.finfo(torch.float32).max
    assert_near(multiply(x, w, HIGHEST[name]), exact(x, w), 2e-6)


@pytest.mark.parametrize("name", ["direct", "packed"])
def test_separate_cross_terms_as_on_blackwell(name, monkeypatch):
    if DEVICE != "cpu":
        pytest.skip("on a GPU, the other tests run the form that it uses")
    monkeypatch.setattr(devices.Interpreter, "chip", Chip(100, 4))
    monkeypatch.setattr(replay, "_replays", {})
    x, w = normal(9, 100), normal(9, 100)
    assert_near(multiply(x, w, HIGHEST[name]), exact(x, w), 2e-6)


@pytest.mark.parametrize("groups", [2, 200])
@pytest.mark.parametrize("precision", ["highest", "high"])
def test_no_program_sums_more_than_a_run_of_a_million_terms(groups, precision):
    """The interpreter would take an hour over these; the next test has the values."""
    x = torch.empty(groups, 10**6, 2, dtype=torch.complex64, device="meta").mT
    y = x.new_empty(groups, 2, 2)
    views = describe((x, x, None, None, y, None))
    plan = make_plan(plan_product, Chip(90, 132), *views, "identity", (), True, False, precision)
    products = [launch.arguments for launch in plan.launches if "span" in launch.arguments]
    assert sum(given["k"] for given in products) == 10**6
    assert max(given["span"] for given in products) <= 16384


def test_a_long_sum_of_equal_terms_keeps_the_bound():
    """In one run, the roundings of these 750 blocks would add up to more than the bound."""
    x = torch.full((2, 6000), 0.84, dtype=torch.complex64, device=DEVICE)
    assert_each_output_is_good(x, x, Route("direct", "3xtf32", rule.SMALL._replace(depth=16)))
