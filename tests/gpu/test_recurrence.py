"""What is particular to the recurrence's Triton kernel. tests/ops/recurrence has its values."""

from dataclasses import replace

import pytest

from cplx_kernels import gpu
from cplx_kernels.gpu import scan
from tests.gpu.harness import blank, normal


def test_a_wrong_kernel_fails_its_probe(card, monkeypatch):
    def run(reverse):
        return gpu.recurrence(normal(1, 1, 8), normal(1, 2, 8), None, blank(1, 2, 8), reverse)

    assert run(False)
    monkeypatch.setattr(
        scan, "_broadcasting", lambda view: view and replace(view, strides=(0, 0, 1))
    )
    with pytest.warns(RuntimeWarning, match="recurrence_scan cannot be used"):
        assert not run(True)
