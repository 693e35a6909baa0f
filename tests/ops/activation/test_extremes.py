"""Products at the ends of their range: very long sums, and huge or subnormal values."""

import pytest
import torch

import cplx_kernels as ck
from tests.oracle import assert_close, randn, widen


def assert_within_sum_of_sizes(y, a, b, limit=1e-5, product=torch.matmul):
    """With room for the spacing of subnormal results."""
    a, b = widen(a).cdouble(), widen(b).cdouble()
    assert ((widen(y) - product(a, b)).abs() <= limit * product(a.abs(), b.abs()) + 1e-43).all()


def on_circle(*shape, device):
    """Terms of x.mH @ x are then all the same, and their rounding errors add up."""
    return torch.polar(torch.full(shape, 0.3), 6.3 * torch.rand(shape)).to(device)


@pytest.mark.parametrize("shape", [(2, 10**6, 2), (1, 10**6, 1), (2, 300_000, 5)])
@pytest.mark.parametrize("dense_along_sum", [False, True])
def test_long_sums(hardware, shape, dense_along_sum):
    x = on_circle(*shape, device=hardware)
    x = x.mT.contiguous().mT if dense_along_sum else x
    assert_within_sum_of_sizes(ck.matmul(x.mH, x), x.mH, x)


def test_a_long_sum_for_each_mode(hardware):
    x = on_circle(200_000, 1, 3, device=hardware)
    a = x.transpose(0, 1).conj()
    per_mode = lambda a, b: torch.einsum("bix,iox->box", a, b)  # noqa: E731
    assert_within_sum_of_sizes(ck.modewise_linear(a, x), a, x, product=per_mode)


@pytest.mark.parametrize("features", [1, 3, 70])
def test_the_bias_gradient_of_a_long_batch(hardware, features):
    rows = 3_000_000 // features
    weight, bias = randn(features, 1, device=hardware), torch.full((features,), 1 + 1j).to(hardware)
    y = ck.linear(torch.zeros(rows, 1, device=hardware), weight, bias.requires_grad_(), "relu")
    y.backward(torch.full_like(y, 0.3 + 0.1j))
    assert_close(bias.grad, torch.full_like(bias, rows * (0.3 + 0.1j)), 1e-5)


@pytest.mark.parametrize("rows", [2, 20])
def test_infinity_survives_a_long_sum(hardware, rows):
    x = torch.ones(2, rows, 20_000, device=hardware)
    x[0, 0, 7] = torch.inf
    y = ck.matmul(x, torch.full((2, 20_000, 5), 1 + 2j, device=hardware))
    assert (y[0, 0] == complex(torch.inf, torch.inf)).all()
    assert (y[:, 1:] == 20_000 + 40_000j).all()


@pytest.mark.parametrize("value", [1e18, 1e-41, torch.inf])
@pytest.mark.parametrize("operand", [0, 1])
def test_same_bits_on_any_thread_count_beside_an_extreme_value(hardware, value, operand):
    arguments = [randn(200, 300, device=hardware), randn(250, 300, device=hardware)]
    arguments[operand][100, 7] = value
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 3, 5):
            torch.set_num_threads(count)
            results.append(torch.view_as_real(ck.linear(*arguments)).view(torch.int32))
    finally:
        torch.set_num_threads(threads)
    assert all(torch.equal(results[0], other) for other in results[1:])


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    ("x_decades", "w_decades"),
    [
        ((-45, 0), (0, 0)),
        ((-44, -39), (10, 16)),
        ((-44, -39), (30, 37)),
        ((30, 37), (-44, -39)),
        ((-45, 0), (-45, 0)),
        ((-45, 16), (-45, 16)),
        ((-24, -20), (-24, -20)),
    ],
)
def test_subnormal_values_keep_the_limit(hardware, real, x_decades, w_decades):
    if hardware.type == "cuda":
        pytest.skip("tensor cores may flush subnormal operands")

    def spread(shape, decades, real=False):
        exponents = torch.empty(shape, dtype=torch.float64).uniform_(*decades)
        values = widen(randn(*shape, real=real)) * 10**exponents
        return values.float() if real else values.cfloat()

    x, weight = spread((40, 210), x_decades, real), spread((45, 210), w_decades)
    x[::3] *= 1e-30 if x_decades[1] == 0 else 1  # rows that are small all along
    assert_within_sum_of_sizes(ck.linear(x, weight), x, weight.T)
    assert torch.tensor(1e-40) * 0.5 > 0  # the caller's floating-point mode is as it was


@pytest.mark.parametrize("shape", [(3, 300, 70), (70, 300, 3), (100, 5000, 140), (800, 40, 150)])
@pytest.mark.parametrize("scale", [1, 1e-310, 1e290])
@pytest.mark.parametrize("precision", ["highest", "medium"])
def test_complex128_has_double_accuracy(hardware, shape, scale, precision):
    m, k, n = shape
    x = torch.randn(m, k, dtype=torch.complex128) * scale
    weight = torch.randn(n, k, dtype=torch.complex128) * (1e100 if scale < 1 else 1)
    y = ck.linear(x.to(hardware), weight.to(hardware), precision=precision).cpu()
    up = 2.0**600 if scale < 1 else 1  # which spares torch the subnormal values
    assert ((y * up - x * up @ weight.T).abs() <= 1e-15 * (x * up).abs() @ weight.abs().T).all()
