"""Puts every back end that this machine can run behind the `backend` fixture."""

import importlib.util
import os
import tempfile

import pytest
import torch
from hypothesis import settings

HAS_TRITON = importlib.util.find_spec("triton") is not None
HAS_CUDA = torch.cuda.is_available()

# The compile cache would outlive a changed kernel, so each run gets a fresh one.
_compile_cache = tempfile.TemporaryDirectory(prefix="cplx-compile-cache-")
os.environ["TORCHINDUCTOR_CACHE_DIR"] = _compile_cache.name

if HAS_TRITON and not HAS_CUDA:
    os.environ["TRITON_INTERPRET"] = "1"
    from tests.gpu.interpreter import patch_interpreter

    patch_interpreter()

import cplx_kernels as ck  # noqa: E402
from cplx_kernels._runtime import backends  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SIMD = backends.cpu_backends()
KERNELS = SIMD + ["triton"] * HAS_TRITON
if not SIMD:
    pytest.exit("the kernels did not load, so there is nothing to test: see the warning", 1)


def _use(name):
    """Yield the device whose tensors take the named back end."""
    on_cuda = name == "triton" and HAS_CUDA
    with backends.forced(SIMD[0] if on_cuda else name):
        device = torch.device("cuda" if on_cuda else "cpu")
        assert ck.backend_for(torch.empty(0, dtype=torch.complex64, device=device)) == name
        yield device


@pytest.fixture(params=[*KERNELS, "reference"])
def backend(request):
    """The device to make tensors on, for each back end in turn."""
    yield from _use(request.param)


@pytest.fixture(params=KERNELS)
def kernel(request):
    """As `backend`, without the reference path."""
    yield from _use(request.param)


@pytest.fixture(params=SIMD + ["triton"] * (HAS_TRITON and HAS_CUDA))
def hardware(request):
    """As `kernel`, without Triton's interpreter: for sizes that it would take minutes over."""
    yield from _use(request.param)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def threads():
    """Sets torch's number of threads, until the test ends."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
