"""Shapes whose work is cut in a way of its own, so that many threads have enough to do."""

from functools import partial

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels._runtime import backends
from tests.oracle import assert_close, randn, widen


def norm(*shape):
    return [randn(3, *shape) + 1, torch.randn(*shape, 2, 2), randn(*shape)]


CASES = {
    "grouped, cut along its depth": (
        partial(ck.grouped_linear, activation="gelu"),
        lambda: [randn(1100, 3, 7), randn(3, 9, 7), randn(3, 9)],
    ),
    "batched and deep": (
        partial(ck.matmul, activation="split_tanh"),
        lambda: [0.05 * randn(3, 13, 2100), randn(3, 2100, 10), randn(10)],
    ),
    "few modes": (ck.modewise_linear, lambda: [randn(3, 70, 5, 7), randn(70, 75, 5, 7)]),
    "long rows": (
        lambda x, w, b: ck.layer_norm(x, [9, 1001], w, b, activation="gelu"),
        lambda: norm(9, 1001),
    ),
    "long rows in groups": (lambda x, w, b: ck.group_norm(x, 2, w, b), lambda: norm(16400)),
    "long rows, rms": (
        lambda x, w: ck.rms_norm(x, [8200], w),
        lambda: [randn(5, 8200), randn(8200)],
    ),
    "one plane": (lambda x: ck.max_pool2d(x, 3, 2, 1), lambda: [randn(1, 1, 401, 301)]),
    "one sample, channels last": (
        lambda x: ck.max_pool2d(x, 3, 1, 1, 2),
        lambda: [randn(1, 90, 70, 19).movedim(-1, 1)],
    ),
}


def results(function, tensors, grad):
    leaves = [t.detach().requires_grad_() for t in tensors]
    y = function(*leaves)
    return [y, *torch.autograd.grad(y, leaves, grad)]


@pytest.mark.parametrize("backend", backends.cpu_backends())
@pytest.mark.parametrize("name", CASES)
def test_right_and_the_same_bits_on_any_threads(name, backend, threads):
    function, tensors = CASES[name][0], CASES[name][1]()
    grad, found = torch.randn_like(function(*tensors)), []
    with backends.forced("reference"):
        right = results(function, map(widen, tensors), widen(grad))
    for count in 1, 5, 16:
        threads(count)
        with backends.forced(backend):
            found.append(results(function, tensors, grad))
    for ours, exact in zip(found[0], right, strict=True):
        assert_close(ours, exact, 1e-5)
    assert all(all(map(torch.equal, other, found[0])) for other in found[1:])


def test_a_plan_for_many_threads_gives_the_same_result_and_marks_each_task():
    x, w = randn(600, 200), randn(300, 200)
    right = ck.linear(x, w)
    backends.binding.plan_for_threads(16)
    try:
        found = ck.linear(x, w)
    finally:
        marks = backends.binding.plan_for_threads(0)
    assert torch.equal(found, right)
    assert [task for _, task, _ in marks] == [*range(len(marks) - 1), -1]
    assert len(marks) > marks[0][2] >= 15


def test_sharing_out_the_pages_of_a_large_result_changes_no_value(threads):
    """The recurrence's backward has by then written one step of its result."""
    tensors, grad, found = [0.1 * randn(1, 1, 4096), randn(2, 520, 4096)], randn(2, 520, 4096), []
    for count in 1, 16:
        threads(count)
        found.append(results(ck.linear_recurrence, tensors, grad))
    assert all(map(torch.equal, *found))
