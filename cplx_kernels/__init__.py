"""Fused complex-valued layers for PyTorch: Triton on GPUs, C++ SIMD on CPUs."""

from cplx_kernels import init, nn, optim, reference
from cplx_kernels._backend import backend_for
from cplx_kernels.cast import cast
from cplx_kernels.functional import linear, matmul, modewise_linear
from cplx_kernels.interop.checkpoints import convert_state_dict
from cplx_kernels.interop.conversion import conversion_report, convert

__version__ = "0.1.0"

__all__ = [
    "backend_for",
    "cast",
    "conversion_report",
    "convert",
    "convert_state_dict",
    "init",
    "linear",
    "matmul",
    "modewise_linear",
    "nn",
    "optim",
    "reference",
]
