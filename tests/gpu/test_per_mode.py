"""The per-mode product, against complex128."""

import itertools

import pytest
import torch

from cplx_kernels import gpu
from tests.gpu.harness import assert_near, blank, normal, wide


def check(a, b, conj_a=False, conj_b=False, real=False):
    out = blank(a.shape[0], *b.shape[1:], real=real)
    gpu.modewise(a, b, out, conj_a, conj_b, "highest")
    a, b = wide(a).cdouble(), wide(b).cdouble()
    want = torch.einsum("pr...,rq...->pq...", a.conj() if conj_a else a, b.conj() if conj_b else b)
    assert_near(out, want.real if real else want, 2e-6)


@pytest.mark.parametrize("modes", [(), (1,), (37,), (5, 7), (3, 1, 4), (2, 3, 2, 3)], ids=str)
def test_sliced_and_transposed_operands(modes):
    inside = (..., *(slice(1, size + 1) for size in modes))
    padded = [size + 2 for size in modes]
    check(normal(9, 3, *padded)[inside], normal(5, 3, *padded)[inside].transpose(0, 1))


@pytest.mark.parametrize("real", ["a", "b", "out", None])
def test_conjugates_and_real_tensors(real):
    a, b = normal(3, 4, 6, real=real == "a"), normal(4, 5, 6, real=real == "b")
    for conj_a, conj_b in itertools.product([False, True], repeat=2):
        check(a, b, conj_a, conj_b, real == "out")


def test_expanded_operand():
    check(normal(1, 1, 1).expand(3, 4, 6), normal(4, 5, 6))


def test_sum_of_several_runs():
    check(normal(2, 300, 5), normal(300, 2, 5))


@pytest.mark.parametrize("real", [False, True])
def test_large_matrices_with_few_modes(real):
    check(normal(64, 65, 2, 4)[..., 1:3], normal(65, 66, 2, 2), conj_a=True, real=real)
