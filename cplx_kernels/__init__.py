"""Fused complex-valued layers for PyTorch: Triton on GPUs, C++ SIMD on CPUs."""

from cplx_kernels import nn, optim, reference
from cplx_kernels._backend import backend_for
from cplx_kernels.cast import cast
from cplx_kernels.functional import linear, matmul, modewise_linear

__version__ = "0.1.0"

__all__ = [
    "backend_for",
    "cast",
    "linear",
    "matmul",
    "modewise_linear",
    "nn",
    "optim",
    "reference",
]
