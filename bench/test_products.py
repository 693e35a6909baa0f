"""The products under pytest-benchmark: `pytest bench/test_products.py`.

Contenders run one after another here, so on a noisy machine take ratios from `make bench`.
"""

import pytest
import torch

import cplx_kernels as ck
from cplx_kernels._cli.bench.cases import DENSE, GROUPED, MODEWISE, Case
from cplx_kernels._cli.bench.results import relative_error

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")

PRODUCTS = [
    *((shape, "relu", name) for shape in DENSE for name in ("ours", "native", "naive")),
    *((GROUPED, "relu", name) for name in ("ours", "native")),
    *((MODEWISE, "identity", name) for name in ("ours", "native")),
]


@pytest.mark.parametrize(("shape", "activation", "contender"), PRODUCTS, ids=str)
@pytest.mark.parametrize("backward", [False, True], ids=["forward", "forward+backward"])
def test_product(benchmark, shape, activation, contender, backward):
    case = Case(shape, activation, "highest", backward, DEVICE)
    call = case.call(contender)
    rows, exact = case.exact_rows()
    assert relative_error(call()[0][rows], exact) < 4e-6

    def finished_call():
        call()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()

    benchmark.group = f"{shape}, {'forward plus backward' if backward else 'forward'}"
    benchmark.extra_info["backend"] = ck.backend_for(case.x) if contender == "ours" else "torch"
    benchmark(finished_call)
