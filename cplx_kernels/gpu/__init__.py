"""The Triton back end. The C++ ops call these functions below autograd.

Arguments arrive checked, with lazy conj and neg bits resolved, and outputs are written in place.
Each function returns False, after a warning, if its kernel cannot be used on this card.
"""

from cplx_kernels.gpu.dense import product
from cplx_kernels.gpu.elementwise import activate, activation_backward
from cplx_kernels.gpu.norm import normalize, normalize_backward
from cplx_kernels.gpu.per_mode import modewise
from cplx_kernels.gpu.scan import recurrence

__all__ = [
    "activate",
    "activation_backward",
    "modewise",
    "normalize",
    "normalize_backward",
    "product",
    "recurrence",
]
