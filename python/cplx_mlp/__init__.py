"""Complex-valued MLPs on the fused layers of `cplx_kernels`, and their real twins."""

from cplx_mlp import canonical, capacity
from cplx_mlp.model import MLP

__all__ = ["MLP", "canonical", "capacity"]
