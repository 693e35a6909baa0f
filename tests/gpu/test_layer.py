"""A training step through the public function, on the route that only large layers take."""

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels.gpu import packed, tiles
from tests.gpu.harness import LIMITS, assert_near, normal, wide


@pytest.mark.parametrize("kernel", ["triton"], indirect=True)
@pytest.mark.parametrize(("precision", "real"), [("highest", True), ("medium", False)])
def test_forward_and_both_gradients_are_packed(kernel, precision, real, monkeypatch):
    monkeypatch.setattr(tiles, "PACKING_PAYS", 1)
    monkeypatch.setattr(tiles, "choose", tiles.choose.__wrapped__)
    schemes, run = [], packed.run
    monkeypatch.setattr(packed, "run", lambda *args: schemes.append(args[4].scheme) or run(*args))

    def step(linear, inputs, grad, **options):
        inputs = [tensor.requires_grad_() for tensor in inputs]
        y = linear(*inputs, **options)
        return y.detach(), *torch.autograd.grad(y, inputs, grad)

    inputs, grad = [normal(130, 129, real=real), normal(131, 129), normal(131)], normal(130, 131)
    want = step(ck.reference.linear, [wide(tensor) for tensor in inputs], wide(grad))
    got = step(ck.linear, inputs, grad, precision=precision)
    assert schemes == [tiles.PACKED[precision]] * 3
    for ours, truth in zip(got, want, strict=True):
        assert_near(ours, truth, LIMITS[schemes[0]])
