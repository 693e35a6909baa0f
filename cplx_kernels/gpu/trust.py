"""A product's kernels are compared with torch on each kind of card, before their first use.

Compilers have bugs, and no test of ours has seen this card. A pass is remembered on disk.
"""

import contextlib
import hashlib
import os
from pathlib import Path

import torch

from cplx_kernels.gpu.devices import Device, KernelError
from cplx_kernels.gpu.plan import Plan

#: By the file that marks a pass.
_verdicts: dict[Path, bool] = {}


def _capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def established(plan: Plan, fingerprints: set[str], device: Device, where: torch.device) -> bool:
    """False if the plan's kernels have yet to be checked, and a graph is being captured.

    Raises:
        KernelError: they gave a wrong result.
    """
    if plan.probe is None or device.folder is None:
        return True
    name = hashlib.sha256(repr(sorted(fingerprints)).encode()).hexdigest()[:32]
    mark = device.folder / "passed" / name
    if mark not in _verdicts and os.path.exists(mark):
        _verdicts[mark] = True
    if mark not in _verdicts:
        if _capturing():
            return False
        _verdicts[mark] = plan.probe(where)
        # Where nothing can be written, each process checks for itself.
        with contextlib.suppress(OSError):
            if _verdicts[mark]:
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
    if not _verdicts[mark]:
        names = [launch.kernel.name for launch in plan.launches]
        product = next(name for name in names if name.endswith("product"))
        raise KernelError(product, "its result on a small probe differs from torch's")
    return True
