import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import cplx_kernels as ck
from cplx_kernels._runtime import backends
from tests.oracle import assert_close, assert_matches, randn, widen


def loop(a, x, initial=None, *, dim=-2, reverse=False):
    a, x = torch.broadcast_tensors(a, x)
    h, states, order = 0 if initial is None else initial, [], -1 if reverse else 1
    for factor, added in list(zip(a.unbind(dim), x.unbind(dim), strict=True))[::order]:
        states.append(h := factor * h + added)
    return torch.stack(states[::order], dim) + 0j


def factors(*shape, device="cpu"):
    return torch.polar(0.6 + 0.4 * torch.rand(shape), 7 * torch.rand(shape)).to(device)


def assert_is_the_loop(*tensors, limit=3e-6, **options):
    tensors = [t.requires_grad_() for t in tensors]
    assert_matches(
        lambda *t: ck.linear_recurrence(*t, **options),
        lambda *t: loop(*t, **options),
        *tensors,
        limit=limit,
    )


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [(9,), (2, 35, 9), (35, 1)])
def test_values_and_gradients(hardware, shape, reverse):
    a, x = factors(*shape, device=hardware), randn(2, 35, 9, device=hardware)
    assert_is_the_loop(a, x, randn(9, device=hardware), reverse=reverse)


def test_more_than_one_block_of_steps(backend):
    a, x = factors(35, 9, device=backend), randn(35, 9, device=backend)
    assert_is_the_loop(a, x, randn(9, device=backend), reverse=True)


def test_a_real_operand_and_time_on_the_last_axis(backend):
    a, x = factors(2, 1, device=backend), randn(2, 20, real=True, device=backend)
    assert_close(ck.linear_recurrence(a, x, dim=-1), loop(widen(a), widen(x), dim=-1))


@settings(max_examples=60)
@given(st.data())
def test_any_layout(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 9, 17, 33]), min_size=1, max_size=3))
    dim = data.draw(st.integers(0, len(shape) - 1))

    def tensor(make, sizes):
        sizes = [data.draw(st.sampled_from([n, n, 1])) for n in sizes]
        order = data.draw(st.permutations(range(len(sizes))))
        t = (
            make(*sizes, 2)[..., 0]
            .permute(order)
            .contiguous()
            .permute([order.index(i) for i in range(len(sizes))])
        )
        return data.draw(st.sampled_from([t, t.conj(), make(*sizes, 2)[..., 0]]))

    tensors = [tensor(factors, shape), tensor(randn, shape)]
    full = list(torch.broadcast_shapes(*(t.shape for t in tensors)))
    tensors += [tensor(randn, full[:dim] + full[dim + 1 :])] * data.draw(st.booleans())
    with backends.forced(data.draw(st.sampled_from([*backends.cpu_backends(), "reference"]))):
        assert_is_the_loop(*tensors, dim=dim, reverse=data.draw(st.booleans()), limit=1e-5)


@pytest.mark.parametrize(
    ("a", "x", "reverse"),
    [
        ((2056, 1), (2056, 1), False),
        ((3,), (2, 2100, 3), True),
        ((2200, 19), (2200, 19), True),
        ((40, 1, 1), (40, 2060, 1), False),
    ],
)
def test_long_sequences_go_in_chunks(hardware, a, x, reverse):
    initial = randn(*x[:-2], x[-1], device=hardware)
    assert_is_the_loop(
        factors(*a, device=hardware),
        randn(*x, device=hardware),
        initial,
        reverse=reverse,
        limit=1e-5,
    )


@pytest.mark.parametrize("on", [*backends.cpu_backends(), "reference"])
@pytest.mark.parametrize("varying", [False, True])
def test_a_long_memory(on, varying):
    """With one factor and inputs of 1, the states are a geometric series."""
    a = torch.polar(torch.full((4,), 0.999), torch.tensor([0, 0.001, 0.3, 3]))
    powers = widen(a) ** torch.arange(1, 16385)[:, None]
    with backends.forced(on):
        h = ck.linear_recurrence(a.repeat(16384, 1) if varying else a, torch.ones(16384, 4))
    for found, right in zip(h.T, ((1 - powers) / (1 - widen(a))).T, strict=True):
        assert_close(found, right, 5e-5)


def test_a_factor_of_zero_forgets(backend):
    x = randn(7, 9, device=backend)
    assert torch.equal(ck.linear_recurrence(torch.zeros(9, device=backend), x, x[0]), x)
    assert_is_the_loop(torch.zeros(9, dtype=x.dtype, device=backend), x)


def test_products_of_factors_that_leave_float32(hardware):
    x = torch.zeros(3000, 2, dtype=torch.complex64)
    a = torch.ones_like(x)
    a[:2000, 0], x[2000, 0] = 4, 1j
    a[700:702, 1], a[702:704, 1], x[0, 1] = 1e-20, 1e20, 1e20
    h = ck.linear_recurrence(a.to(hardware), x.to(hardware))
    assert_close(h[:, 0], loop(a, x)[:, 0])
    assert_close(h[-1, 1], x[0, 1])


def test_a_nan_reaches_only_what_follows_it(hardware):
    x = randn(2, 2500, 3, device=hardware)
    x[1, 1000, 2] = torch.nan
    lost = ck.linear_recurrence(factors(3, device=hardware), x).isnan()
    assert lost[1, 1000:, 2].all()
    assert lost.sum() == 1500


@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_empty_inputs(backend, shape):
    a = factors(1, device=backend).requires_grad_()
    h = ck.linear_recurrence(a, randn(*shape, device=backend))
    h.real.sum().backward()
    assert h.shape == shape
    assert a.grad == 0


@pytest.mark.parametrize("shape", [(2,), (4, 2)])
def test_derivatives_of_any_order(shape):
    inputs = [widen(t).requires_grad_() for t in (factors(*shape), randn(4, 2), randn(2))]
    checks = {"check_forward_ad": True, "check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(ck.linear_recurrence, inputs, **checks)
    assert torch.autograd.gradgradcheck(
        ck.linear_recurrence, inputs, check_fwd_over_rev=True, fast_mode=True
    )


def test_export_with_any_batch_and_length():
    layer, sizes = ck.nn.LRU(3, 5), {0: torch.export.Dim("batch"), 1: torch.export.Dim("steps")}
    program = torch.export.export(layer, (randn(2, 6, 3),), dynamic_shapes=(sizes,))
    assert "cplx_kernels.linear_recurrence" in str(program.graph)
    x = randn(4, 9, 3)
    torch.testing.assert_close(program.run_decompositions().module()(x), layer(x))


def test_opcheck():
    tensors = [t.requires_grad_() for t in (factors(1, 1, 3), randn(2, 4, 3), randn(2, 1, 3))]
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    torch.library.opcheck(torch.ops.cplx_kernels._recurrence, (*tensors, True), test_utils=checks)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ck.linear_recurrence(randn(4), randn(5, 3)),
            r"a has shape \[4\] and x has shape \[5, 3\]",
        ),
        (lambda: ck.linear_recurrence(randn(3), randn(3)), r"dim is -2, but .* shape \[3\]"),
        (
            lambda: ck.linear_recurrence(randn(3), randn(5, 3), randn(5, 3)),
            r"initial has shape \[5, 3\], but must broadcast to \[3\]",
        ),
        (lambda: ck.linear_recurrence(randn(3), widen(randn(5, 3))), "same width"),
        (lambda: ck.linear_recurrence(torch.rand(3), torch.rand(5, 3)), "both real"),
        (lambda: ck.linear_recurrence(0.5, randn(5, 3)), "a must be a tensor"),
        (
            lambda: torch.ops.cplx_kernels._recurrence(randn(1, 2, 3), randn(1, 5, 3), None, False),
            "must broadcast",
        ),
        (
            lambda: torch.ops.cplx_kernels._recurrence(
                randn(1, 1, 3), randn(1, 5, 3), randn(3), False
            ),
            "initial has shape",
        ),
    ],
)
def test_misuse(call, message):
    with pytest.raises((RuntimeError, IndexError, TypeError), match=message):
        call()
