"""Routes in torch's own ops are checked before their first use. The CPU stands in for a card."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.utils.checkpoint import checkpoint

import cplx_kernels as ck
from cplx_kernels._ops.pool import definition
from cplx_kernels._runtime import backends, trust
from cplx_kernels._runtime.trust import Random, checked
from tests.oracle import assert_close, assert_matches, randn

pytestmark = pytest.mark.usefixtures("cpu_as_card")


def right(x):
    return x * x


def wrong_value(x):
    return x * x + (0.1 if x.dtype == torch.complex64 else 0)


def wrong_gradient(x):
    return x * (x.detach() if x.dtype == torch.complex64 else x)


def not_a_number(x):
    return x * x * (torch.nan if x.dtype == torch.complex64 else 1)


def unsupported(x):
    if x.dtype == torch.complex64:
        raise RuntimeError("no engine")
    return x * x


def square(*routes):
    return checked("the square", lambda x: (Random((5,)),), *routes[1:])(routes[0])


@pytest.fixture
def caught():
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        yield lambda: [str(w.message) for w in seen if "cplx_kernels:" in str(w.message)]


@pytest.mark.parametrize("route", [wrong_value, wrong_gradient, not_a_number, unsupported])
@pytest.mark.parametrize(("plainer", "stand_in"), [(right, "plainer"), (wrong_value, "the CPU")])
def test_a_fault_gives_one_warning_and_a_safe_route(caught, route, plainer, stand_in):
    function = square(route, plainer)
    for size in (3, 4):
        x = randn(size).requires_grad_()
        assert_matches(function, right, x)
        assert function(x).dtype == x.dtype
    (message,) = caught()
    assert "the square cannot be used on cpu" in message
    assert stand_in in message


def test_a_right_route_is_checked_once_and_the_random_state_is_left_alone(caught):
    sizes, x = [], randn(3)
    function, state = square(lambda x: sizes.append(len(x)) or x * x), torch.get_rng_state()
    function(x), function(x)
    assert (sizes, caught()) == ([5, 5, 3, 3], [])
    assert torch.equal(torch.get_rng_state(), state)


class Holder(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def in_backward(function, x):
    leaf = torch.zeros_like(x, requires_grad=True)
    leaf.register_hook(function)
    leaf.backward(x)
    return leaf.grad


FIRST_CALLS = {
    "inference": lambda f, x: torch.inference_mode()(f)(x),
    "vmap": lambda f, x: torch.vmap(f)(x),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,))[0],
    "checkpoint": partial(checkpoint, use_reentrant=False),
    "backward": in_backward,
    "compile": lambda f, x: torch.compile(f, fullgraph=True, backend="eager")(x),
    "export": lambda f, x: torch.export.export(Holder(f), (x,)).module()(x),
}


@pytest.mark.parametrize("situation", FIRST_CALLS)
@pytest.mark.parametrize("route", [right, wrong_gradient])
def test_the_first_call_may_come_in_any_mode(caught, situation, route):
    x = randn(3)
    assert_close(FIRST_CALLS[situation](square(route), x), x * x)
    assert len(caught()) == (route is not right)
    assert len(trust._verdicts) == 1


def test_threads_that_come_at_once_are_all_kept_from_a_wrong_route(caught):
    function, x, start = square(wrong_value), randn(3), threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(lambda _: (start.wait(), function(x))[1], range(4)):
            assert_close(y, x * x)
    assert len(caught()) == 1


def test_a_capture_puts_the_check_off_and_says_so(caught, monkeypatch):
    function, x = square(wrong_value), randn(3)
    with monkeypatch.context() as patch:
        patch.setattr(trust, "_capturing", lambda device: True)
        function(x)
    assert not trust._verdicts
    assert "run a step before capture" in caught()[0]
    assert_close(function(x), x * x)


def test_a_card_that_is_full_has_not_failed(caught):
    errors = [torch.OutOfMemoryError("full")]

    def route(x):
        if errors:
            raise errors.pop()
        return x * x

    function = square(route)
    with pytest.raises(torch.OutOfMemoryError):
        function(randn(3))
    function(randn(3))
    assert (list(trust._verdicts.values()), caught()) == ([""], [])


def test_fake_tensors_need_no_card(caught):
    with FakeTensorMode():
        assert square(right)(torch.empty(3, device="cuda")).is_cuda
    assert not caught()


MASK = torch.ones(5, 5, dtype=torch.bool).tril(-1)  # The first query has no key.
#: By the function of torch's that each rests on.
OPS = {
    "avg_pool2d": lambda x: ck.avg_pool2d(x, 3, stride=2, padding=1),
    "adaptive_avg_pool3d": lambda x: ck.adaptive_avg_pool3d(x[None], 2),
    "interpolate": lambda x: ck.interpolate(x, (7, 3), mode="bilinear"),
    "scaled_dot_product_attention": lambda x: ck.scaled_dot_product_attention(x, x, x, MASK),
}


@pytest.mark.parametrize("name", OPS)
def test_a_function_of_torchs_with_a_wrong_gradient_gives_way(caught, monkeypatch, name):
    def planted(x, *rest, **options):
        faulty = x.dtype == torch.float32
        return function(x.lerp(x.detach(), 0.5) if faulty else x, *rest, **options)

    function = getattr(F, name)
    monkeypatch.setattr(F, name, planted)
    assert_matches(OPS[name], OPS[name], randn(2, 3, 5, 6).requires_grad_())
    (message,) = caught()
    assert ("plainer route" if "attention" in name else "the CPU") in message


def test_a_max_pool_that_finds_the_wrong_pixels_gives_way(caught, monkeypatch):
    def planted(sizes, *window):
        return F.max_pool2d_with_indices(-sizes if sizes.dtype == torch.float32 else sizes, *window)

    monkeypatch.setattr(definition, "_REAL_POOLS", [None, planted])
    x = randn(2, 3, 6, 6)
    with backends.forced("reference"):
        y, pixels = ck.max_pool2d(x, 2, return_indices=True)
    sizes, expected = F.max_pool2d(x.abs(), 2, return_indices=True)
    torch.testing.assert_close((y.abs(), pixels), (sizes, expected))
    (message,) = caught()
    assert "it is off by" in message


def test_sound_pools_and_attention_pass_while_they_are_compiled(caught):
    def model(x):
        wide = x.repeat(1, 2, 1, 1)
        grouped = ck.scaled_dot_product_attention(wide, x, x, is_causal=True, enable_gqa=True)
        return [grouped, ck.max_pool2d(x, 2), *(op(x) for op in OPS.values())]

    x = randn(2, 3, 5, 6)
    found = torch.compile(model, fullgraph=True, dynamic=True, backend="eager")(x)
    assert (list(trust._verdicts.values()), caught()) == ([""] * 6, [])
    torch.testing.assert_close(found, model(x))


def test_a_bad_argument_is_no_fault_of_the_card(caught):
    with pytest.raises(NotImplementedError, match="4D input"):
        ck.interpolate(randn(1, 1, 4, 4), 8, mode="linear")
    assert not caught()
