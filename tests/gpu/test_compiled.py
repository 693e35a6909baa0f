"""What the launchers really launch, compiled for each chip. No GPU is needed."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from bench.gpu_offline import CHIPS
from tests.gpu import offline


@pytest.fixture(scope="module")
def run():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("TRITON_INTERPRET", raising=False)
            patch.delenv("CPLX_KERNELS_BACKEND", raising=False)
            pool.submit(int).result()  # starts the process
        yield lambda function, *args, **options: pool.submit(function, *args, **options).result()


@pytest.mark.parametrize("capability", CHIPS)
def test_kernels_compile_without_faults(run, capability):
    """Matrix instructions, no spills, shared memory within the limit: see `gpu_report.faults`."""
    rows = run(offline.report, capability)
    assert {kernel for kernel, _, _ in rows} == {
        "direct_product",
        "modewise_product",
        "pack_operand",
        "packed_product",
        "pull_back",
        "sum_slices",
    }
    assert [row for row in rows if row[2]] == []


@pytest.mark.parametrize(
    ("shape", "real"),
    [
        ((128, 784, 32), True),
        ((128, 3072, 64), True),
        ((1, 256, 256), False),
        ((32, 64, 64), False),
    ],
)
def test_small_shapes_take_one_launch_for_each_product(run, shape, real):
    launches = run(offline.launches, [shape], real_input=real)
    names = ["direct_product", "pull_back", "direct_product", "direct_product"]
    assert [name for name, *_ in launches] == names


def test_changing_batches_compile_few_kernels(run):
    launches = run(offline.launches, [(batch, 64, 32) for batch in range(1, 501)])
    assert len({identity for _, _, identity, _ in launches}) <= 6


def test_a_cached_launch_is_the_same_launch(run):
    """The first call goes through Triton's own analysis, and later ones do not."""
    launches = run(offline.launches, [(1024, 1024, 1024)] * 2, activation="zrelu", gradients=False)
    assert len(launches) == 10
    assert launches[:5] == launches[5:]


@pytest.mark.parametrize("shape", [(2**23, 181, 181), (2**15, 2**14, 2**14)], ids=str)
def test_workspace_is_bounded(run, shape):
    assert 0 < run(offline.largest_allocation, shape) <= 600 * 2**20
