"""All that `cplx_mlp` may use of this package beyond its public names."""

from cplx_kernels._ops.activation.definition import activate
from cplx_kernels._ops.activation.fusion import unpack
from cplx_kernels._ops.activation.table import ACTIVATIONS, ANY_PHASE, Symmetry, row_of
from cplx_kernels.nn.activations import as_module, from_unpacked

__all__ = [
    "ACTIVATIONS",
    "ANY_PHASE",
    "Symmetry",
    "activate",
    "as_module",
    "from_unpacked",
    "row_of",
    "unpack",
]
