"""Operands whose offsets pass 32 bits."""

import mmap

import pytest
import torch

import cplx_kernels as ck
from tests.oracle import assert_close, randn, widen

ROWS, WIDTH = 2**22 + 64, 256


def huge_zeros(device):
    """Over 2^30 complex zeros. On the CPU, pages that are only read take no memory."""
    if device.type == "cuda":
        if torch.cuda.mem_get_info()[0] < 30e9:
            pytest.skip("needs 30 GB of free GPU memory")
        return torch.zeros(ROWS, WIDTH, dtype=torch.complex64, device=device)
    pages = mmap.mmap(-1, 8 * ROWS * WIDTH, flags=mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(pages, dtype=torch.complex64).view(ROWS, WIDTH)


@pytest.mark.parametrize("outputs", [1, 5])
def test_the_last_rows_of_a_huge_input(outputs):
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    x, weight = huge_zeros(device), randn(outputs, WIDTH, device=device).requires_grad_()
    x[-20:] = randn(20, WIDTH, device=device)
    y = ck.linear(x, weight)
    assert_close(y[-20:], widen(x[-20:]) @ widen(weight).T)
    assert not y[:-20].any()
    grad = randn(1, outputs, device=device)
    y.backward(grad.expand_as(y))
    assert_close(weight.grad, widen(grad).T @ widen(x[-20:]).sum(0, keepdim=True).conj())


def test_rows_far_apart(kernel):
    x = huge_zeros(kernel)[:: 2**17 + 1]
    x[:] = randn(*x.shape, device=kernel)
    assert x.stride(0) * (len(x) - 1) > 2**30
    weight = randn(20, WIDTH, device=kernel)
    assert_close(ck.linear(x, weight), widen(x) @ widen(weight).T)
    assert_close(ck.linear(x.T, x.T[:20]), widen(x).T @ widen(x)[:, :20])
