"""The hardware and versions that a check or a benchmark ran on."""

import importlib.metadata
import platform
import re
from pathlib import Path

import torch

from cplx_kernels._runtime.version import VERSION


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family)\s*: (.+)$", text, re.MULTILINE))
    if len(fields) < 2:
        return platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']})"


def describe(device: torch.device) -> dict[str, str]:
    triton = next(iter(importlib.metadata.distributions(name="triton")), None)
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        "threads": str(torch.get_num_threads()),
        "cplx-kernels": VERSION,
        "torch": str(torch.__version__),
        "triton": triton.version if triton else "not installed",
        "python": platform.python_version(),
    }


def summary(device: torch.device) -> str:
    return ", ".join(f"{key}: {value}" for key, value in describe(device).items())
