"""The ops, in one package for each family. Every family names its files alike:

    functions.py    the public functions, and the registration of their op
    definition.py   the op in plain torch
    checks.py       what the op asks of its arguments, with the messages that users see
    transforms.py   the op on the kernels, under torch.func and forward-mode AD

A family lacks a file where torch's own ops do that job.
"""

import functools
from types import ModuleType

from torch import Tensor

from cplx_kernels._ops.activation.table import row_of
from cplx_kernels._runtime import backends, triton


@functools.cache
def _launchers() -> ModuleType:
    from cplx_kernels import gpu  # It imports Triton, which is slow.

    return gpu


def _launch(kernel: str, first: Tensor, *rest: object) -> bool:
    """Hand a call to its Triton launcher. False if that cannot take it."""
    return triton.runs_on(first.device) and getattr(_launchers(), kernel)(first, *rest) is not False


backends.CALLBACKS.update(launch=_launch, activation_row=row_of)
