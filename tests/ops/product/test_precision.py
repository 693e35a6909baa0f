"""The accuracy that each precision promises."""

from pathlib import Path

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels._runtime import backends
from tests.oracle import LIMITS, assert_close, randn, widen


def exact(x, weight):
    return widen(x).cdouble() @ widen(weight).cdouble().T


def assert_within_sum_of_sizes(x, weight):
    error = (widen(ck.linear(x, weight, precision="highest")) - exact(x, weight)).abs()
    assert (error <= 1e-5 * (widen(x).abs() @ widen(weight).abs().T)).all()


def squeezed(tensor, factor, turn=1):
    """Near-real, or near-imaginary if turned by 1j."""
    return torch.complex(tensor.real, tensor.imag * factor) * turn


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("rows", [3, 40])
def test_limits_at_the_greatest_depth(kernel, precision, rows):
    x, weight = randn(rows, 4096, device=kernel), randn(32, 4096, device=kernel)
    assert_close(ck.linear(x, weight, precision=precision), exact(x, weight), LIMITS[precision])


@pytest.mark.skipif(
    "avx512_bf16" not in Path("/proc/cpuinfo").read_text(),
    reason="the bfloat16 kernel goes unrun: this processor has no AVX512_BF16",
)
def test_the_bfloat16_kernel_runs_and_keeps_its_limit():
    x, weight = randn(300, 401), randn(290, 401)
    with backends.forced("cpu-avx512"):
        y = ck.linear(x, weight, precision="medium")
    assert_close(y, exact(x, weight), LIMITS["medium"])
    assert (y - exact(x, weight)).norm() > 1e-4 * y.norm()  # which float32 would not reach


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("rows", [3, 40])
@pytest.mark.parametrize("scales", [(1e-15, 1e-12), (1e25, 1e-20), (1e-30, 1e30), (1e15, 1e15)])
def test_limits_at_any_scale(kernel, precision, rows, scales):
    x, weight = randn(rows, 75, device=kernel) * scales[0], randn(50, 75, device=kernel) * scales[1]
    assert_close(ck.linear(x, weight, precision=precision), exact(x, weight), LIMITS[precision])


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("kind", ["complex", "near-real", "real x", "real weight"])
def test_limits_hold_in_the_backward_pass(kernel, precision, kind):
    x = randn(70, 45, device=kernel, real=kind == "real x")
    weight = randn(51, 45, device=kernel, real=kind == "real weight")
    if kind == "near-real":
        x, weight = squeezed(x, 1e-6), squeezed(weight, 1e-6)
    grad = randn(70, 51, device=kernel)
    leaves = x.requires_grad_(), weight.requires_grad_()
    wide = [widen(t) for t in leaves]
    y, expected = ck.linear(*leaves, precision=precision), ck.reference.linear(*wide)
    ours = y, *torch.autograd.grad(y, leaves, grad)
    for a, b in zip(
        ours, (expected, *torch.autograd.grad(expected, wide, widen(grad))), strict=True
    ):
        assert_close(a, b, LIMITS[precision])


@pytest.mark.parametrize("factor", [0.3, 0.2, 1e-2, 1e-7])
@pytest.mark.parametrize("turns", [(1, 1), (1, 1j), (1j, 1j)])
@pytest.mark.parametrize("rows", [2, 40])
def test_small_part_keeps_the_limit(backend, factor, turns, rows):
    x = squeezed(randn(rows, 380, device=backend), 1e-7, turns[0])
    weight = squeezed(randn(64, 380, device=backend), factor, turns[1])
    y, expected = ck.linear(x, weight), exact(x, weight)
    assert_close(y.real, expected.real)
    assert_close(y.imag, expected.imag)


@pytest.mark.parametrize("scale", [1e-25, 1e22])
def test_small_part_where_squares_leave_the_range(kernel, scale):
    x = squeezed(randn(40, 64, device=kernel), 1e-6)
    weight = squeezed(randn(64, 64, device=kernel), 1e-6) * scale
    assert_close(ck.linear(x, weight).imag, exact(x, weight).imag)


def test_small_part_of_a_block_of_near_real_columns(kernel):
    x, weight = squeezed(randn(40, 128, device=kernel), 1e-6), randn(64, 128, device=kernel)
    x[:, 20:] = 0
    weight[:, :20] = squeezed(weight[:, :20], 1e-6)
    assert_close(ck.linear(x, weight).imag, exact(x, weight).imag)


def test_small_part_of_one_near_real_row(kernel):
    x, weight = squeezed(randn(40, 128, device=kernel), 1e-6), randn(64, 128, device=kernel)
    weight[37] = squeezed(weight[37], 1e-6)
    assert_close(ck.linear(x, weight).imag[:, 37], exact(x, weight).imag[:, 37])


def test_small_part_in_closed_form(backend):
    one = torch.full((17, 1), 1 + 1e-8j, device=backend)
    assert_close(ck.linear(one, one[:1]).imag, torch.full((17, 1), 2e-8))


def test_columns_scaled_over_twelve_decades(backend):
    d = torch.logspace(-6, 6, 200, device=backend)[torch.randperm(200)]
    x, weight = randn(40, 200, device=backend) * d, randn(40, 200, device=backend) / d
    assert_close(ck.linear(x, weight), exact(x, weight))


def test_every_element_scaled_on_its_own(backend):
    x, weight = (
        randn(40, 100, device=backend) * 10 ** (24 * torch.rand(40, 100).to(backend) - 12)
        for _ in range(2)
    )
    assert_within_sum_of_sizes(x, weight)


def test_inputs_whose_parts_overflow_when_added(kernel):
    x = torch.full((32, 32), 3e38 + 3e38j, device=kernel)
    assert_within_sum_of_sizes(x, randn(32, 32, device=kernel) * 1e-3)


def test_terms_of_one_sign(hardware):
    x, weight = (torch.rand(40, 4096, dtype=torch.complex64).to(hardware) for _ in range(2))
    assert_close(ck.linear(x, weight), exact(x, weight))


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
@pytest.mark.parametrize("precision", LIMITS)
def test_a_bad_row_leaves_the_others_alone(backend, bad, precision):
    x, weight = randn(40, 40, device=backend), randn(40, 40, device=backend)
    expected = ck.reference.linear(widen(x), widen(weight), None, "relu")
    x[7, 3] = bad
    y = ck.linear(x, weight, None, "relu", precision=precision)
    others = torch.arange(40) != 7
    assert_close(y[others], expected[others], LIMITS[precision])
    assert not y[7].isfinite().all()


def test_autocast_changes_nothing(backend):
    x, weight = randn(20, 20, device=backend, real=True), randn(20, 20, device=backend)
    with torch.autocast(backend.type, dtype=torch.bfloat16):
        y = ck.linear(x, weight)
    assert torch.equal(y, ck.linear(x, weight))


def test_backward_uses_the_precision_of_forward(kernel):
    x, weight = randn(40, 40, device=kernel).requires_grad_(), randn(40, 40, device=kernel)
    grad = randn(40, 40, device=kernel)
    (dx,) = torch.autograd.grad(ck.linear(x, weight, precision="medium"), x, grad)
    assert_close(dx, ck.linear(grad, weight.mH, precision="medium"), 1e-6)
