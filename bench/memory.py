"""Peak resident memory on Linux, each figure from a process of its own."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import torch

import cplx_kernels as ck
from cplx_kernels._cli.bench import baselines

WIDTH = 256
#: Freed tensors go straight back to the system, so that the peak is of live memory.
LIVE_MEMORY_ONLY = {"MALLOC_MMAP_THRESHOLD_": "65536"}


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def rise_during(step: Callable[[], object]) -> int:
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status("VmRSS")
    step()
    return _status("VmHWM") - before


def _peak_of(step: Callable[[torch.Tensor], object], batch: int) -> int:
    """How far resident memory rises during a step, once a small one has loaded its code."""
    step(torch.randn(1, WIDTH, dtype=torch.complex64))
    x = torch.randn(batch, WIDTH, dtype=torch.complex64)
    return rise_during(lambda: step(x))


def training_step(contender: str) -> int:
    """Forward and backward through 8 layers of 16384x256x256 with ReLU."""
    layers = [ck.nn.Linear(WIDTH, WIDTH) for _ in range(8)]
    relu = ck.nn.CReLU()
    apply = (
        baselines.ours("dense", relu, "highest") if contender == "ours" else baselines.native(relu)
    )

    def step(x: torch.Tensor) -> None:
        for layer in layers:
            x = apply(x, layer.weight, layer.bias)
        x.backward(torch.ones_like(x))

    return _peak_of(step, 16384)


def workspace(batch: str) -> int:
    """What one layer's product and weight gradient take beyond the output."""
    layer = ck.nn.Linear(WIDTH, WIDTH, bias=False)
    return _peak_of(lambda x: layer(x).backward(x), int(batch)) - 8 * int(batch) * WIDTH


def measure_all() -> dict[str, int]:
    environment = os.environ | LIVE_MEMORY_ONLY
    jobs = ["training_step ours", "training_step native", "workspace 16384", "workspace 163840"]
    return {
        job: int(subprocess.check_output([sys.executable, __file__, *job.split()], env=environment))
        for job in jobs
    }


if __name__ == "__main__":
    print({"training_step": training_step, "workspace": workspace}[sys.argv[1]](sys.argv[2]))
