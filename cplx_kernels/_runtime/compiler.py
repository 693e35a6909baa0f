"""Compiles the C++ binding for the running torch. All that differs between systems is here."""

import os
import platform
import shlex
import subprocess
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the sources inside the package; a checkout has them beside it.
CSRC = PACKAGE / "csrc" if (PACKAGE / "csrc").is_dir() else PACKAGE.parent / "csrc"
#: Compilers that run at once. Each takes about 2 GB of memory.
_MOST_UNITS = 2
_WITHOUT_A_COMPILER = (
    "A machine can do without a compiler and headers if it has a wheel from `make wheel` for this "
    "torch, or if CPLX_KERNELS_CACHE names a copy of a cache that was built elsewhere"
)


class BindingError(RuntimeError):
    """The binding could not be built or loaded. The message has the cause and the remedy."""


class System(NamedTuple):
    #: The kernel library's file, in the package.
    kernels: str
    compile_flags: list[str]
    link_flags: list[str]


def system() -> System:
    match platform.system():
        case "Linux":
            abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
            return System("libcplx_cpu.so", [abi], ["-shared"])
        case "Darwin":  # Python's own functions come from the process that loads the binding.
            return System("libcplx_cpu.dylib", [], ["-shared", "-undefined", "dynamic_lookup"])
        case other:
            raise BindingError(
                f"they are built for Linux and macOS, and not for {other}. "
                "Set CPLX_KERNELS_BACKEND=reference to go without this warning"
            )


def flags() -> list[str]:
    return [
        "-std=c++20",
        "-O2",
        "-fPIC",
        "-fvisibility=hidden",
        "-DNDEBUG",
        *system().compile_flags,
    ]


def _run(arguments: list[str], source: str = "") -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    command = [*compiler, *arguments]
    remedy = (
        "Install a C++20 compiler (GCC 11 or Clang 14, or newer), or point CXX at one. "
        f"{_WITHOUT_A_COMPILER}"
    )
    try:
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    except OSError as error:
        raise BindingError(f"{compiler[0]} cannot be run ({error.strerror}). {remedy}") from error
    if result.returncode:
        lines = result.stderr.splitlines() or [f"exit status {result.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise BindingError(f"{compiler[0]} failed: {cause}. {remedy}")


def build(target: Path) -> None:
    """Compile in a folder named scratch-* beside the target, and publish by rename."""
    torch_root = Path(torch.__file__).parent
    python_headers = Path(sysconfig.get_path("include"))
    if not (python_headers / "Python.h").exists():
        raise BindingError(
            f"{python_headers} has no Python.h. Install Python's headers (python3-dev on Debian). "
            f"{_WITHOUT_A_COMPILER}"
        )
    options = [*flags(), "-isystem", str(torch_root / "include"), "-isystem", str(python_headers)]
    # Half of the time goes into parsing torch's headers, which every translation unit repeats. So
    # there are only as many units as run at once, and each includes several op families.
    sources = sorted((CSRC / "ops").glob("*.cpp"), key=lambda path: path.stat().st_size)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    units = min(_MOST_UNITS, cores or 1)
    libraries = [f"-L{torch_root / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    libraries += [f"-L{PACKAGE}", "-lcplx_cpu"]

    def compile_unit(unit: int) -> str:
        result = str(Path(scratch, f"{unit}.o"))
        text = "".join(f'#include "{path.name}"\n' for path in sources[unit::units])
        _run([*options, f"-I{CSRC / 'ops'}", "-c", "-x", "c++", "-", "-o", result], text)
        return result

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=target.parent) as scratch:
        with ThreadPoolExecutor(units) as pool:
            objects = list(pool.map(compile_unit, range(units)))
        linked = Path(scratch, target.name)
        _run([*system().link_flags, *objects, "-o", str(linked), *libraries])
        linked.replace(target)
