"""A plan's kernels must pass its probe before their first use. A pass is remembered on disk."""

import contextlib
import hashlib
import os

import torch

from cplx_kernels._runtime.trust import verdict
from cplx_kernels.gpu.devices import Device, KernelError
from cplx_kernels.gpu.plan import Plan


def established(plan: Plan, fingerprints: set[str], device: Device, where: torch.device) -> bool:
    """False if the plan's kernels have yet to be checked, and a graph is being captured.

    Raises:
        KernelError: they gave a wrong result.
    """
    probe = plan.probe
    if probe is None or device.folder is None:
        return True
    name = hashlib.sha256(repr(sorted(fingerprints)).encode()).hexdigest()[:32]
    mark = device.folder / "passed" / name

    def check() -> bool:
        if not probe(where):
            return False
        with contextlib.suppress(OSError):  # Each process then checks for itself.
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        return True

    passed = os.path.exists(mark) or verdict(mark, where, check)
    if passed is False:
        names = [launch.kernel.name for launch in plan.launches]
        first = next(name for name in names if name != "pack_operands")
        raise KernelError(first, "its plan's result on a small probe differs from torch's")
    return bool(passed)
