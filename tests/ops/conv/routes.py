"""Steers the CPU's convolutions onto a route, and counts what each route computes."""

import contextlib
import ctypes
from collections import Counter

import cplx_kernels  # noqa: F401  It loads the library, which its name then finds.

ROUTES = ("direct", "unfolded", "tiled", "depthwise")
#: `Census` in csrc/cpu/conv/routes.h, whose last field is the preferred route.
FIELDS = (*ROUTES, "resummed", "refused")


@contextlib.contextmanager
def taking(route=None):
    """Take that route wherever it can be. Yields the counts of elements, filled in at the end."""
    library = ctypes.CDLL("libcplx_cpu.so")
    census = (ctypes.c_int64 * (len(FIELDS) + 1)).in_dll(library, "cplx_convolution_census")
    census[:] = [0] * len(FIELDS) + [ROUTES.index(route) if route else len(ROUTES)]
    counts = Counter()
    try:
        yield counts
    finally:
        counts.update({name: count for name, count in zip(FIELDS, census, strict=False) if count})
        census[-1] = len(ROUTES)
