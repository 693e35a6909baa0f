"""New kernels are compared with torch before their first use, and plans are kept within a bound."""

import itertools
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels import gpu
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._runtime import trust
from cplx_kernels.gpu import devices, elementwise, launches, probes, replay, rule
from cplx_kernels.gpu.kernels.formulas import formula
from cplx_kernels.gpu.plan import Plan, make_plan
from cplx_kernels.gpu.problem import described_product
from cplx_kernels.gpu.views import describe
from scripts.gpu import norms
from scripts.gpu.plans import chip_of, layer
from tests.gpu.harness import DEVICE, HIGHEST, assert_near, blank, exact, multiply, normal
from tests.oracle import assert_matches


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
        patch.setattr(trust, "_capturing", lambda device: True)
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
    def kernels(plan):
        """But for the plain sums that carry a total from one round of K to the next."""
        products = [x for x in plan.launches if x.kernel.name != "sum_slices"]
        return {x.variant() for x in (*products, plan.launches[-1])}

    small = []
    monkeypatch.setattr(
        probes,
        "replay_once",
        lambda planner, tensors: small.append(make_plan(planner, chip_of(90), *describe(tensors))),
    )
    for plan in layer(90, *shape, activation="modrelu", parts="y dx dw").values():
        assert not plan.probe(torch.device("cpu"))  # nothing ran
        assert kernels(plan) == kernels(small.pop())


def test_the_probes_of_activations_and_norms_take_the_same_kernels(card, monkeypatch):
    plans = [
        plan
        for each, name in itertools.product(norms.INPUTS, ("relu", "modrelu"))
        for plan in norms.norm(90, *each, name).values()
    ]
    sizes = itertools.product((1, 32, 33, 512, 513, 10**5), (1, 8, 9), (False, True))
    for m, n, dense_rows in sizes:
        z = torch.empty(m, n, dtype=torch.complex64, device="meta")
        z, bias = describe((z.mT.contiguous().mT if dense_rows else z, z[0]))
        forward, backward = (z, bias, None, z, None), (z, z, None, z, bias, None)
        plans.append(make_plan(elementwise.plan_activate, chip_of(90), *forward, "tanh", ()))
        plans.append(make_plan(elementwise.plan_backward, chip_of(90), *backward, "tanh", ()))

    def plan_only(planner, tensors, *options):
        small.append(make_plan(planner, chip_of(90), *describe(tensors), *options))

    small = []
    monkeypatch.setattr(probes, "replay_once", plan_only)
    for plan in plans:
        assert not plan.probe(torch.device("cpu"))  # nothing ran
        assert [x.variant() for x in plan.launches] == [x.variant() for x in small.pop().launches]


def test_no_activation_raises_a_false_alarm(card):
    for name in ACTIVATIONS:
        for plan in layer(90, 9, 9, 9, activation=name, parts="alone dz").values():
            assert plan.probe(torch.device(DEVICE)), name


def activation(x):
    return ck.nn.Gabor(2, 1.5)(x)


def batch_norm(x):
    return ck.batch_norm(x, None, None, training=True)


def layer_norm(x):
    return ck.layer_norm(x, x.shape[-1:])


def per_mode(x):
    return ck.modewise_linear(x, x.transpose(0, 1))


@pytest.mark.parametrize("kernel", ["triton"], indirect=True)
@pytest.mark.parametrize(
    ("op", "faulty", "fault"),
    [
        (activation, "activate", {"c0": 0.0}),
        (activation, "pull_back", {"c1": 0.0}),
        (batch_norm, "norm_whitening", {"eps": 0.1}),
        (batch_norm, "norm_slopes", {"count": 10**6}),
        (layer_norm, "norm_rows", {"eps": 0.1}),
        (layer_norm, "norm_rows_backward", {"KIND": "split"}),
        (per_mode, "modewise_product", {"r": 1}),
    ],
    ids=lambda value: getattr(value, "__name__", value if isinstance(value, str) else ""),
)
def test_a_wrong_kernel_gives_way_to_plain_torch(card, kernel, monkeypatch, op, faulty, fault):
    launch = Plan.launch

    def planted(plan, kernel, programs, /, **arguments):
        launch(plan, kernel, programs, **arguments | (fault if kernel.name == faulty else {}))

    monkeypatch.setattr(Plan, "launch", planted)
    x = (0.3 * normal(2, 2, 9)).requires_grad_()
    with pytest.warns(RuntimeWarning, match="differs from torch's") as caught:
        assert_matches(op, op, x, limit=1e-5)
    assert len(caught) == 1 + (faulty == "norm_whitening")  # Both passes have that kernel.


def test_no_thread_gets_a_kernel_that_another_is_still_loading(monkeypatch):
    class Compiled:
        """As Triton's does, it has its launcher before its function."""

        function = launcher = packed_metadata = hash = None

        @property
        def run(self):
            if self.launcher is None:
                self.launcher = print
                loading.set()
                time.sleep(0.05)
                self.function = 7
            return self.launcher

    compiled, loading = Compiled(), threading.Event()
    monkeypatch.setattr(devices, "compile_launch", lambda launch: compiled)
    device, launch = object.__new__(devices.Gpu), SimpleNamespace(variant=str)
    device._failures = {}
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(device.load, launch)
        loading.wait()
        assert device.load(launch).handles == first.result().handles == (7, None)


def test_the_number_of_kept_plans_is_bounded(card, monkeypatch):
    monkeypatch.setattr(replay, "MOST_PLANS", 3)
    for m in range(1, 6):
        gpu.activate(normal(m, 1), None, None, blank(m, 1), None, "relu", [])
        assert 0 < len(replay._replays) <= 3
