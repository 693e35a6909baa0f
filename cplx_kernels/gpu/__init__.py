"""The Triton back end. The C++ ops call these three functions below autograd.

Arguments arrive checked, with lazy conj and neg bits resolved, and outputs are written in place.
"""

from cplx_kernels.gpu.backward import activation_backward
from cplx_kernels.gpu.dense import product
from cplx_kernels.gpu.modes import modewise

__all__ = ["activation_backward", "modewise", "product"]
