"""A training step through the public function, on the routes that only large layers take."""

from collections import namedtuple
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import cplx_kernels as ck
from cplx_kernels.gpu import library, replay, rule
from cplx_kernels.gpu.routes import LIBRARY
from tests.gpu.harness import DEVICE, assert_near, normal, wide
from tests.oracle import LIMITS

pytestmark = pytest.mark.parametrize("kernel", ["triton"], indirect=True)


def check_step(monkeypatch, choose, precision, real):
    monkeypatch.setattr(rule, "choose", choose)
    monkeypatch.setattr(replay, "_replays", {})

    def step(linear, inputs, grad, **options):
        inputs = [tensor.requires_grad_() for tensor in inputs]
        y = linear(*inputs, **options)
        return y.detach(), *torch.autograd.grad(y, inputs, grad)

    inputs, grad = [normal(14, 13, real=real), normal(15, 13), normal(15)], normal(14, 15)
    want = step(ck.reference.linear, [wide(tensor) for tensor in inputs], wide(grad))
    with torch.autocast(DEVICE):
        got = step(ck.linear, inputs, grad, precision=precision)
    for ours, truth in zip(got, want, strict=True):
        assert_near(ours, truth, LIMITS[precision])


@pytest.mark.parametrize(
    ("precision", "real", "schemes"),
    [("highest", True, ["3xfp16", "3xfp16", "3xtf32"]), ("medium", False, ["bf16"] * 3)],
)
def test_forward_and_both_gradients_are_packed(kernel, precision, real, schemes, monkeypatch):
    check_step(monkeypatch, rule.packed, precision, real)
    products = [kept.plan.launches[1] for kept in replay._replays.values()]
    assert [launch.arguments["SCHEME"] for launch in products] == schemes


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("mode", [nullcontext, partial(FlopCounterMode, display=False)])
def test_the_library_route(kernel, real, mode, monkeypatch):
    """Under a dispatch mode it cannot use lazy conjugates."""
    with mode():
        check_step(monkeypatch, lambda *_: LIBRARY, "highest", real)


@pytest.mark.parametrize("kernels_work", [True, False])
def test_highest_stays_out_of_a_library_that_may_round(kernel, kernels_work, monkeypatch):
    """It takes our kernels, or else complex128. This setting cannot be written."""
    monkeypatch.setattr(
        torch.backends.cuda, "matmul", namedtuple("Setting", "fp32_precision")("tf32")
    )
    monkeypatch.setattr(library, "_multiply", None)
    if not kernels_work:
        monkeypatch.setattr(rule, "own", lambda *_: LIBRARY)
    check_step(monkeypatch, lambda *_: LIBRARY, "highest", False)
    plans = [kept.plan for kept in replay._replays.values() if kept]
    names = [launch.kernel.name for plan in plans for launch in plan.launches]
    assert names.count("direct_product") == 3 * kernels_work
