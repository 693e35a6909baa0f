"""New kernels are compared with torch before their first use, and plans are kept within a bound."""

import warnings

import pytest
import torch

from cplx_kernels import gpu
from cplx_kernels.gpu import launches, probes, replay, rule, trust
from cplx_kernels.gpu.kernels.formulas import formula
from cplx_kernels.gpu.plan import make_plan
from cplx_kernels.gpu.problem import described_product
from cplx_kernels.gpu.views import describe
from scripts.gpu.plans import chip_of, layer
from tests.gpu.harness import DEVICE, HIGHEST, assert_near, blank, exact, multiply, normal


@pytest.fixture
def probed(card, monkeypatch):
    """The planners of the probes that have run."""
    seen, run = [], probes.replay_once
    monkeypatch.setattr(probes, "replay_once", lambda *given: seen.append(given[0]) or run(*given))
    return seen


def check_product(m=5):
    x, w = normal(m, 20), normal(7, 20)
    assert_near(multiply(x, w), exact(x, w), 2e-6)


def plant(monkeypatch, fault):
    """Changes the arguments of each launch of the direct kernel."""
    direct = launches._direct

    def faulty(plan, *given, **extra):
        direct(plan, *given, **extra)
        fault(plan.launches[-1].arguments)

    monkeypatch.setattr(launches, "_direct", faulty)


def test_a_pass_is_remembered_and_leaves_the_random_state_alone(card, probed):
    x, w = normal(5, 20), normal(7, 20)
    state = torch.get_rng_state()
    multiply(x, w)
    assert torch.equal(torch.get_rng_state(), state)
    check_product(6)
    assert len(probed) == len(list((card.folder / "passed").iterdir())) == 1

    trust._verdicts.clear()  # as in the next process
    replay.forget_plans()
    check_product()
    assert len(probed) == 1


def test_a_kernel_that_drops_its_low_pieces_gives_way_to_the_library(card, probed, monkeypatch):
    plant(monkeypatch, lambda arguments: arguments.update(SCHEME="tf32"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for m in (5, 5, 6):
            check_product(m)
    (warning,) = caught
    assert "direct_product" in str(warning.message)
    assert "differs from torch's" in str(warning.message)
    assert len(probed) == 1
    assert not (card.folder / "passed").exists()


def test_nothing_is_checked_or_trusted_during_capture(probed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(trust, "_capturing", lambda: True)
        check_product()
    assert (probed, replay._replays) == ([], {})
    check_product()
    assert len(probed) == 1


def test_a_folder_that_cannot_be_written_is_no_error(card, probed):
    card.folder.touch()
    check_product()
    check_product(6)
    assert len(probed) == 1


def test_the_per_mode_kernel_is_checked(probed):
    assert gpu.modewise(
        normal(2, 3, 4, real=True), normal(3, 2, 4), blank(2, 2, 4), False, True, ""
    )
    assert len(probed) == 1


def test_the_probe_reaches_the_redo_kernel_and_the_activation(card, monkeypatch):
    tensors = normal(1, 1), normal(1, 1), normal(1), None, blank(1, 1), None
    like = described_product(*describe(tensors), "zrelu", (), False, False)
    route = HIGHEST["packed"]._replace(tile=rule.MEDIUM)
    monkeypatch.setattr(probes, "_TERMS", 40)
    assert probes.product(like, route, torch.device(DEVICE))
    plant(monkeypatch, lambda arguments: arguments.update(ACTIVATION=formula("relu")))
    assert not probes.product(like, route, torch.device(DEVICE))


@pytest.mark.parametrize("shape", [(8, 64, 64), (65536, 181, 181), (2**14,) * 3, (9, 10**6, 9)])
def test_the_probe_takes_the_same_kernels(card, shape, monkeypatch):
    def products(plan):
        return {x.variant() for x in plan.launches if x.kernel.name != "sum_slices"}

    small = []
    monkeypatch.setattr(
        probes,
        "replay_once",
        lambda planner, tensors: small.append(make_plan(planner, chip_of(90), *describe(tensors))),
    )
    for plan in layer(90, *shape, activation="modrelu", parts="y dx dw").values():
        assert not plan.probe(torch.device("cpu"))  # nothing ran
        assert products(plan) == products(small.pop())


def test_the_number_of_kept_plans_is_bounded(card, monkeypatch):
    monkeypatch.setattr(replay, "MOST_PLANS", 3)
    for m in range(1, 6):
        gpu.activate(normal(m, 1), None, None, blank(m, 1), None, "relu", [])
        assert 0 < len(replay._replays) <= 3
