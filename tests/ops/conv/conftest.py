import pytest

from cplx_kernels._runtime import backends


@pytest.fixture(params=backends.cpu_backends())
def simd(request):
    """Each of the CPU's instruction sets in turn."""
    with backends.forced(request.param):
        yield
