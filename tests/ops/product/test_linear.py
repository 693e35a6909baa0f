"""Values and gradients of ck.linear on every back end, against complex128."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cplx_kernels as ck
from tests.oracle import (
    EVERY_ACTIVATION,
    activation_for,
    assert_close,
    assert_matches,
    operands,
    randn,
    widen,
)


def check(*arguments, limit=2e-6):
    assert_matches(ck.linear, ck.reference.linear, *arguments, limit=limit)


@pytest.mark.parametrize("name", EVERY_ACTIVATION)
@pytest.mark.parametrize("rows", [2, 37])
def test_activations(backend, name, rows):
    check(*operands(rows, 21, 35, backend), activation_for(name, 35, backend), limit=3e-6)


@pytest.mark.parametrize("name", [None, "tanh", "abs", "real"])
@pytest.mark.parametrize("real", ["x", "weight"])
@pytest.mark.parametrize("shape", [(3, 19, 21), (29, 19, 21), (29, 19, 2)])
def test_one_real_operand(backend, name, real, shape):
    check(*operands(*shape, backend, real=real), name)


@pytest.mark.parametrize("batch", [1, 127, 129])
@pytest.mark.parametrize(("k", "n"), [(1, 1), (3, 17), (17, 3), (17, 1), (1, 17)])
def test_odd_sizes(backend, batch, k, n):
    check(*operands(batch, k, n, backend), "relu")


@pytest.mark.parametrize(
    "shape",
    [
        (128, 784, 32),  # depth split among tasks
        (800, 200, 270),  # more than one block along each axis
        (5000, 33, 17),  # long-batch weight gradient
        (4, 1100, 1100),  # unpacked, past its blocks
        (1100, 1100, 3),  # unpacked with the sides swapped
        (2, 5000, 3),
    ],
)
@pytest.mark.parametrize("name", ["real", "gelu", "abs2", "modrelu"])
@pytest.mark.parametrize("real", [None, "x"])
def test_shapes_that_span_blocks(hardware, shape, name, real):
    arguments = *operands(*shape, hardware, real=real), activation_for(name, shape[2], hardware)
    if name != "modrelu":
        return check(*arguments)
    # Among this many elements, some round to the other side of the kink. Those get no gradient.
    with torch.no_grad():
        z = ck.reference.linear(*map(widen, arguments[:3]))
        clear = (z.abs() + widen(arguments[3].bias)).abs() > 1e-5

    def masked(linear):
        return lambda x, *rest: linear(x, *rest) * clear.to(x.device)

    assert_matches(masked(ck.linear), masked(ck.reference.linear), *arguments, limit=4e-6)


@pytest.mark.parametrize(("k", "n"), [(0, 3), (1, 4), (32, 3), (9, 8), (96, 7), (31, 13), (32, 16)])
@pytest.mark.parametrize(("name", "real"), [("gelu", None), ("abs", "x"), (None, "weight")])
def test_many_rows_against_a_narrow_weight(hardware, k, n, name, real):
    check(*operands(101, k, n, hardware, real=real), name)


@pytest.mark.parametrize("n", [3, 8, 11])
def test_a_narrow_product_reads_any_layout(hardware, n):
    x, weight, bias = operands(98, 2 * n, n, hardware)
    check(x.mT.contiguous().mT[:, ::2].conj(), weight[:, :n].conj(), bias, "tanh", limit=3e-6)


@pytest.mark.parametrize("leading", [(), (2, 3), (2, 1, 3)])
def test_leading_dimensions(backend, leading):
    _, weight, bias = operands(1, 5, 7, backend)
    check(randn(*leading, 5, device=backend).requires_grad_(), weight, bias, "tanh")


def test_real_bias_and_no_bias(backend):
    x, weight, _ = operands(9, 5, 7, backend)
    check(x, weight, randn(7, device=backend, real=True).requires_grad_(), "tanh")
    check(x, weight, None, "tanh")


def test_shared_modrelu_bias(backend):
    check(*operands(19, 5, 7, backend), ck.nn.ModReLU(bias=-0.2, device=backend))


@pytest.mark.parametrize("name", [None, "relu", "modrelu"])
@pytest.mark.parametrize("shape", [(0, 5, 7), (6, 0, 7), (6, 5, 0), (2, 0, 7)])
def test_empty_sizes(backend, name, shape):
    x, weight, bias = operands(*shape, backend)
    check(x, weight, bias, activation_for(name, 1, backend))


@pytest.mark.parametrize("name", EVERY_ACTIVATION)
def test_complex128(backend, name):
    arguments = [t.detach().cdouble().requires_grad_() for t in operands(9, 5, 7, backend)]
    activation = activation_for(name, 7, backend)
    narrow_parameter = name in ("modrelu", "prelu", "learnable gabor")
    check(*arguments, activation, limit=1e-7 if narrow_parameter else 1e-14)


@pytest.mark.parametrize("real", [None, "x", "weight"])
def test_naive_form_agrees_with_torch(real):
    arguments = operands(9, 5, 7, real=real)
    assert_matches(ck.reference.naive_linear, ck.reference.linear, *arguments, "relu")


def test_equation_11_by_hand(backend):
    x = torch.tensor([[1 + 2j, 3 - 1j]], device=backend)
    weight = torch.tensor([[2 - 1j, 1j]], device=backend)
    bias = torch.tensor([-8 + 0.5j], device=backend)
    assert ck.linear(x, weight, bias).item() == -3 + 6.5j
    assert ck.linear(x, weight, bias, "relu").item() == 6.5j
    assert ck.linear(x, weight, bias, "abs2").item() == 51.25


def test_same_bits_on_every_call_and_thread_count(hardware):
    arguments = operands(2000, 300, 70, hardware)
    grad = randn(2000, 70, device=hardware)
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 2, 3, 3):
            torch.set_num_threads(count)
            y = ck.linear(*arguments, "tanh")
            results.append([y, *torch.autograd.grad(y, arguments, grad)])
    finally:
        torch.set_num_threads(threads)
    for other in results[1:]:
        assert all(map(torch.equal, results[0], other))


def test_calls_from_several_threads(hardware):
    def step(case):
        arguments, grad = case
        y = ck.linear(*arguments)
        return [y, *torch.autograd.grad(y, arguments[:3], grad)]

    cases = []
    for m, k, n in [(150, 200, 90), (2, 700, 300), (300, 40, 500), (64, 900, 17)]:
        arguments = *operands(m, k, n, hardware), activation_for("modrelu", n, hardware)
        cases.append((arguments, randn(m, n, device=hardware)))
    alone = [step(case) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        for found, right in zip(pool.map(step, cases * 10), alone * 10, strict=True):
            assert all(map(torch.equal, found, right))


def _laid_out(tensor, layout):
    """The same values with other strides, another offset, or a lazy bit."""
    if layout == "transposed":
        return tensor.mT.contiguous().mT
    if layout == "stepped":
        return tensor.repeat_interleave(2, -1).repeat_interleave(3, -2)[::3, ::2]
    if layout == "offset":
        return torch.nn.functional.pad(tensor, (1, 2))[:, 1:-2]
    if layout == "conj":
        return tensor.conj_physical().conj()
    if layout == "adjoint":
        return tensor.mH.contiguous().mH
    return torch._neg_view(-tensor) if layout == "neg" else tensor


LAYOUTS = ["dense", "transposed", "stepped", "offset", "conj", "adjoint", "neg"]


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.parametrize("real", [None, "x"])
def test_layouts_and_lazy_bits(backend, layout, real):
    x, weight, bias = operands(19, 18, 17, backend, real=real)
    grad = randn(19, 17, device=backend)
    wide = [widen(t) for t in (x, weight, bias)]
    expected = ck.reference.linear(*wide, "tanh")
    odd_bias = _laid_out(bias[None], layout)[0]
    y = ck.linear(_laid_out(x, layout), _laid_out(weight, layout), odd_bias, "tanh")
    assert_close(y, expected)
    ours = torch.autograd.grad(y, (x, weight, bias), _laid_out(grad, layout))
    for a, b in zip(ours, torch.autograd.grad(expected, wide, widen(grad)), strict=True):
        assert_close(a, b)


@pytest.mark.parametrize("name", [None, "relu", "abs"])
def test_expanded_operands_and_gradient(backend, name):
    def total(linear):
        return lambda x, w, b: linear(x.expand(21, 18), w.expand(19, 18), b.expand(19), name).sum()

    x, weight = randn(1, 18, device=backend), randn(19, 1, device=backend)
    arguments = [t.requires_grad_() for t in (x, weight, randn(1, device=backend))]
    assert_matches(total(ck.linear), total(ck.reference.linear), *arguments, limit=1e-5)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    shape=st.tuples(st.integers(1, 110), st.integers(1, 420), st.integers(1, 70)),
    layouts=st.tuples(*[st.sampled_from(LAYOUTS)] * 2),
    real=st.sampled_from([None, None, "x", "weight"]),
)
def test_any_shape_and_layout(hardware, shape, layouts, real):
    torch.manual_seed(0)
    x, weight, bias = (t.detach() for t in operands(*shape, hardware, real=real))
    y = ck.linear(_laid_out(x, layouts[0]), _laid_out(weight, layouts[1]), bias)
    x, weight, bias = widen(x).cdouble(), widen(weight).cdouble(), widen(bias)
    error = (widen(y) - (x @ weight.T + bias)).abs()
    assert (error <= 1e-6 * (x.abs() @ weight.abs().T + bias.abs())).all()
