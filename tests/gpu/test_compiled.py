"""The compiled kernels, and their launches over a stand-in driver. No GPU is needed."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from scripts.gpu.offline import CHIPS
from tests.gpu import offline

stand_in = pytest.mark.skipif(torch.cuda.is_available(), reason="the real driver has its name")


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
    """Matrix instructions, no spills, no races, shared memory that fits: `report.faults`."""
    rows = run(offline.report, capability)
    kernels = {kernel for kernel, _, _ in rows}
    assert kernels >= {"pack_operands", "packed_product", "direct_product"}
    assert capability != 90 or kernels >= {
        "activate",
        "modewise_product",
        "pull_back",
        "sum_slices",
    }
    assert [row for row in rows if row[2]] == []


def test_the_norms_compile_without_faults(run):
    rows = run(offline.norm_report, 90)
    assert len({kernel for kernel, _ in rows}) == 8
    assert [row for row in rows if row[1]] == []


def test_the_recurrence_compiles_without_faults(run):
    assert run(offline.recurrence_report, 90) == [("recurrence_scan", [])] * 2


@stand_in
@pytest.mark.parametrize(("shape", "launches"), [((128, 207, 207), 1), ((1024, 1024, 1024), 3)])
def test_a_replay_sends_what_tritons_launcher_sends(run, shape, launches):
    replayed, plain = run(offline.replayed_and_plain, *shape)
    assert len(replayed) == launches
    assert all(len(parameters) > 15 for *_, parameters in replayed)
    assert replayed == plain


@stand_in
@pytest.mark.parametrize(
    ("stage", "cause"), [("compile", "ptxas does not know"), ("launch", "invalid argument")]
)
def test_a_kernel_that_fails_gives_way_to_the_library(run, stage, cause):
    (warning,), error, attempts = run(offline.with_failure, stage)
    assert all(words in warning for words in ("direct_product", f"did not {stage}", cause))
    assert error < 1e-4
    assert attempts == (stage == "compile")
