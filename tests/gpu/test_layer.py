"""A training step through the public function, on the routes that only large layers take."""

from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import cplx_kernels as ck
from cplx_kernels.gpu import replay, rule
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
def test_the_library_route(kernel, real, mode, monkeypatch, request):
    """Under a dispatch mode it cannot use lazy conjugates. It must undo torch's TF32 setting."""
    matmul = torch.backends.cuda.matmul  # monkeypatch cannot restore its settings
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    settings, mm = [], torch.mm

    def spy(*operands, out):
        settings.append(matmul.fp32_precision)
        return mm(*operands, out=out)

    monkeypatch.setattr(torch, "mm", spy)
    with mode():
        check_step(monkeypatch, lambda *_: LIBRARY, "highest", real)
    assert settings == ["ieee"] * 3
    assert matmul.fp32_precision == "tf32"
