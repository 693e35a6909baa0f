"""Keeps our ops whole under torch's `enable_complex_wrapper`.

The wrapper holds each complex tensor of a compiled graph as two real ones, and refuses an op that
is not in its table. Our entries join the parts, call the op, and split its results.
"""

import functools
import importlib
from typing import Any

import torch
from torch import Tensor
from torch._functorch import config
from torch.compiler import is_compiling
from torch.utils._pytree import tree_map_only

from cplx_kernels._runtime.tracing import constant_when_compiled


def _on_whole_tensors(wrapped: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree_map_only(wrapped, lambda z: torch.complex(z.re, z.im), (args, kwargs))
    results = op(*args, **kwargs)
    return tree_map_only(
        Tensor, lambda y: wrapped(y.real, y.imag) if y.is_complex() else y, results
    )


@constant_when_compiled
def _register() -> None:
    package = "torch._subclasses.complex_tensor"
    wrapped = importlib.import_module(package).ComplexTensor
    table = importlib.import_module(f"{package}._ops.common").COMPLEX_OPS_TABLE
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("cplx_kernels::"):
            op = getattr(torch.ops.cplx_kernels, name.partition("::")[2]).default
            table[op] = functools.partial(_on_whole_tensors, wrapped, op)


def expect_our_ops() -> None:
    """To be called before one of our ops goes into a graph."""
    if is_compiling() and getattr(config, "enable_complex_wrapper", False):
        _register()
