"""A convolution keeps the limits of the product with K = channels x taps."""

import pytest
import torch

from tests.ops.conv.definitions import check, exact, operands, ours
from tests.oracle import LIMITS, assert_close, randn, widen

both_directions = pytest.mark.parametrize("transposed", [False, True], ids=["conv", "transposed"])


def near_real(tensor):
    return torch.complex(tensor.real, tensor.imag * 1e-6).detach().requires_grad_()


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("scale", [1, 1e-20, 1e25])
def test_limits_at_the_greatest_depth(hardware, precision, scale):
    x, weight, _ = operands((1, 455, 5, 9), 16, (3, 3), hardware)
    check(x * scale, weight, None, limit=LIMITS[precision], precision=precision, padding=1)


@pytest.mark.parametrize("outputs", [1, 20])
@both_directions
def test_small_imaginary_parts_keep_the_limit(backend, outputs, transposed):
    made = operands((2, 20, 9, 9), outputs, (3, 3), backend, transposed=transposed)
    leaves = [near_real(t) for t in made[:2]]
    wide = [widen(t) for t in leaves]
    y = ours(*leaves, transposed=transposed, precision="highest")
    grad = near_real(torch.randn_like(y)).detach()
    expected = exact(*wide, transposed=transposed)
    found = y, *torch.autograd.grad(y, leaves, grad)
    for a, b in zip(
        found, (expected, *torch.autograd.grad(expected, wide, widen(grad))), strict=True
    ):
        assert_close(a.imag, b.imag)


def test_small_part_of_one_near_real_channel(backend):
    x, weight, _ = (t.detach() for t in operands((1, 20, 9, 9), 20, (3, 3), backend))
    x, weight[7] = near_real(x).detach(), near_real(weight[7]).detach()
    assert_close(ours(x, weight, precision="highest").imag[:, 7], exact(x, weight).imag[:, 7])


def test_inputs_whose_parts_overflow_when_added(hardware):
    x = torch.full((1, 8, 6, 6), 3e38 + 3e38j, device=hardware)
    weight = randn(8, 8, 3, 3, device=hardware) * 1e-3
    assert_close(ours(x, weight, precision="highest"), exact(x, weight), 1e-5)


def test_a_weight_gradient_over_many_pixels(hardware):
    x = torch.polar(torch.full((8, 2, 100_000), 0.3), 6.3 * torch.rand(8, 2, 100_000)).to(hardware)
    weight = randn(2, 2, 1, device=hardware).requires_grad_()
    (dw,) = torch.autograd.grad(ours(x, weight, precision="highest"), weight, x)
    assert_close(dw[..., 0].diagonal(), widen(x).abs().square().sum((0, 2)) + 0j, 1e-5)


@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize(("kernel", "stride"), [((3, 3), 1), ((3, 2), 2)])
@both_directions
def test_a_bad_pixel_reaches_only_the_outputs_that_read_it(
    backend, precision, bad, kernel, stride, transposed
):
    x, weight, _ = (t.detach() for t in operands((2, 32, 12, 17), 32, kernel, backend))
    options = {"transposed": transposed, "stride": stride, "padding": 1}
    expected, marked = exact(x, weight, **options), torch.zeros_like(x)
    x[1, 3, 5, 16], marked[1, 3, 5, 16] = bad, 1
    reads = exact(marked, torch.ones_like(weight), **options) != 0
    y = ours(x, weight, precision=precision, **options)
    assert torch.equal(y.isfinite(), ~reads)
    assert_close(y[~reads], expected[~reads], LIMITS[precision])


@pytest.mark.parametrize("precision", ["highest", "high"])
def test_same_bits_on_every_call_and_thread_count(hardware, precision):
    arguments = operands((3, 40, 30, 40), 50, (3, 3), hardware)
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 2, 5, 5):
            torch.set_num_threads(count)
            y = ours(*arguments, "tanh", precision=precision)
            results.append([y, *torch.autograd.grad(y, arguments, y.detach())])
    finally:
        torch.set_num_threads(threads)
    for other in results[1:]:
        assert all(map(torch.equal, results[0], other))


def test_autocast_changes_nothing(backend):
    x, weight, _ = operands((1, 4, 6, 6), 4, (3, 3), backend, real="x")
    with torch.autocast(backend.type, dtype=torch.bfloat16):
        y = ours(x, weight)
    assert torch.equal(y, ours(x, weight))
