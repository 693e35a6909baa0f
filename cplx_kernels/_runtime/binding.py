"""Builds the C++ binding for the running torch on first import, and loads it.

C++ autograd is outside torch's stable ABI, so the wheel ships the binding as source, beside a
kernel library that needs no torch.
"""

import ctypes
import fcntl
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import torch

_PACKAGE = Path(__file__).resolve().parents[1]
_KERNELS = _PACKAGE / "libcplx_cpu.so"
# A wheel has the sources inside the package; a checkout has them beside it.
_CSRC = _PACKAGE / "csrc" if (_PACKAGE / "csrc").is_dir() else _PACKAGE.parent / "csrc"
_MODULE = "cplx_kernels_binding"
#: Compilers that run at once. Each takes about 2 GB of memory.
_MOST_UNITS = 2


class BindingError(RuntimeError):
    """The binding could not be built or loaded. The message has the cause and the remedy."""


def _flags() -> list[str]:
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    return ["-std=c++20", "-O2", "-fPIC", "-fvisibility=hidden", "-DNDEBUG", abi]


def digest() -> str:
    """Names what the binding depends on: its sources, torch's build and Python's ABI."""
    versions = [torch.__version__, torch.version.git_version, sysconfig.get_config_var("SOABI")]
    hasher = hashlib.sha256(repr([*versions, *_flags()]).encode())
    for source in sorted([*_CSRC.rglob("api.h"), *(_CSRC / "ops").glob("*.[ch]*")]):
        hasher.update(source.read_bytes())
    return hasher.hexdigest()[:16]


def cache_folder() -> Path:
    if folder := os.environ.get("CPLX_KERNELS_CACHE"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "cplx-kernels"


def _run_compiler(arguments: list[str], source: str = "") -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    command = [*compiler, *arguments]
    remedy = "Install a C++20 compiler (GCC 11 or Clang 14, or newer), or point CXX at one"
    try:
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    except OSError as error:
        raise BindingError(f"{compiler[0]} cannot be run ({error.strerror}). {remedy}") from error
    if result.returncode:
        lines = result.stderr.splitlines() or [f"exit status {result.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise BindingError(f"{compiler[0]} failed: {cause}. {remedy}")


def _compile(target: Path) -> None:
    torch_root = Path(torch.__file__).parent
    python_headers = Path(sysconfig.get_path("include"))
    if not (python_headers / "Python.h").exists():
        raise BindingError(
            f"{python_headers} has no Python.h. Install Python's headers (python3-dev on Debian)"
        )
    flags = [*_flags(), "-isystem", str(torch_root / "include"), "-isystem", str(python_headers)]
    # Half of the time goes into parsing torch's headers, which every translation unit repeats. So
    # there are only as many units as run at once, and each includes several op families.
    sources = sorted((_CSRC / "ops").glob("*.cpp"), key=lambda path: path.stat().st_size)
    units = min(_MOST_UNITS, len(os.sched_getaffinity(0)))

    def compile_unit(unit: int) -> str:
        result = str(target.with_name(f"{unit}.o"))
        text = "".join(f'#include "{path.name}"\n' for path in sources[unit::units])
        _run_compiler([*flags, f"-I{_CSRC / 'ops'}", "-c", "-x", "c++", "-", "-o", result], text)
        return result

    with ThreadPoolExecutor(units) as pool:
        objects = list(pool.map(compile_unit, range(units)))
    libraries = [f"-L{torch_root / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    libraries += [f"-L{_PACKAGE}", "-lcplx_cpu"]
    _run_compiler(["-shared", *objects, "-o", str(target), *libraries])


def _build(library: Path) -> None:
    """Compile under a lock that dies with its process, and publish by rename."""
    library.parent.mkdir(parents=True, exist_ok=True)
    with (library.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if library.exists():
            return
        message = f"cplx_kernels: building the binding for torch {torch.__version__} (once)"
        print(message, file=sys.stderr, flush=True)
        for left_by_a_killed_build in library.parent.glob("scratch-*"):
            shutil.rmtree(left_by_a_killed_build, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=library.parent) as scratch:
            _compile(Path(scratch, library.name))
            Path(scratch, library.name).replace(library)


def load() -> ModuleType:
    """Register the ops, and return the pybind11 module."""
    try:
        # Once loaded, the library is found by its name, so the cached binding holds no path.
        ctypes.CDLL(str(_KERNELS))
    except OSError as error:
        raise BindingError(f"{error}. Reinstall cplx-kernels on this machine") from error
    library = cache_folder() / digest() / f"{_MODULE}.so"
    try:
        if not library.exists():
            _build(library)
    except OSError as error:
        raise BindingError(f"{error}. Point CPLX_KERNELS_CACHE at a writable folder") from error
    spec = importlib.util.spec_from_file_location(_MODULE, library)
    assert spec is not None
    assert spec.loader is not None
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError as error:
        raise BindingError(f"{error}. Delete {library.parent} to have it built anew") from error
    return module
