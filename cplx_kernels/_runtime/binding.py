"""Loads the C++ binding for the running torch: from the wheel, from the cache, or newly built.

C++ autograd is outside torch's stable ABI, so each torch needs its own binding, beside one kernel
library that needs no torch.
"""

import ctypes
import hashlib
import importlib.util
import os
import shutil
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import torch
from torch._appdirs import user_cache_dir

from cplx_kernels._runtime import compiler
from cplx_kernels._runtime.compiler import BindingError

_MODULE = "cplx_kernels_binding"


def digest(torch_version: str | None = None) -> str:
    """Names what the binding depends on: its sources, torch's build and Python's ABI."""
    versions = [torch_version or torch.__version__, torch.version.git_version]
    versions += [sysconfig.get_config_var("SOABI"), *compiler.flags()]
    hasher = hashlib.sha256(repr(versions).encode())
    for source in sorted([*compiler.CSRC.rglob("api.h"), *compiler.CSRC.glob("ops/*.[ch]*")]):
        hasher.update(source.read_bytes())
    return hasher.hexdigest()[:16]


def cache_folder() -> Path:
    if folder := os.environ.get("CPLX_KERNELS_CACHE"):
        return Path(folder).expanduser()
    usual = Path(os.path.expanduser(user_cache_dir("cplx-kernels", appauthor=False)))
    # The library takes an empty XDG_CACHE_HOME for the working folder.
    return usual if usual.parent.parts else Path(os.path.expanduser("~/.cache"), usual)


def in_wheel() -> Path:
    """Where a wheel has the binding. One serves a torch release's CPU and CUDA builds alike."""
    release = torch.__version__.partition("+")[0]
    return compiler.PACKAGE / "bindings" / f"{release}-{digest(release)}" / f"{_MODULE}.so"


def _load_kernels() -> None:
    """Once loaded, the library is found by its name, so a binding holds no path."""
    path = compiler.PACKAGE / compiler.system().kernels
    if not path.exists():
        raise BindingError(
            f"{path} was not built. Install a C++20 compiler and reinstall cplx-kernels, with "
            "pip's --verbose and --no-cache-dir, or install a wheel from `make wheel`"
        )
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise BindingError(f"{error}. Reinstall cplx-kernels on this machine") from error
    # As CMakeLists.txt computes it.
    hashes = (hashlib.sha256(h.read_bytes()).hexdigest() for h in compiler.CSRC.rglob("api.h"))
    expected = hashlib.sha256(";".join(sorted(hashes)).encode()).hexdigest().encode()
    if interface := getattr(library, "cplx_interface", None):
        interface.restype = ctypes.c_char_p
    if not interface or interface() != expected:
        raise BindingError(
            f"{path} was built from other api.h files than those in {compiler.CSRC}. "
            "Reinstall cplx-kernels, which builds it again"
        )


def _build(library: Path) -> None:
    """Under a lock that dies with its process."""
    from filelock import FileLock  # Only a first import pays for it.

    library.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(library.parent / "lock"):
        if library.exists():
            return
        message = f"cplx_kernels: building the binding for torch {torch.__version__} (once)"
        print(message, file=sys.stderr, flush=True)
        for left_by_a_killed_build in library.parent.glob("scratch-*"):
            shutil.rmtree(left_by_a_killed_build, ignore_errors=True)
        compiler.build(library)


def _open(library: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(_MODULE, library)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load() -> ModuleType:
    """Register the ops, and return the pybind11 module."""
    _load_kernels()
    with suppress(
        ImportError
    ):  # There is none for this torch, or it does not fit this build of it.
        return _open(in_wheel())
    library = cache_folder() / digest() / f"{_MODULE}.so"
    try:
        if not library.exists():
            _build(library)
    except (OSError, NotImplementedError) as error:  # The second is for a folder without locks.
        raise BindingError(f"{error}. Point CPLX_KERNELS_CACHE at a writable folder") from error
    try:
        return _open(library)
    except ImportError as error:
        raise BindingError(f"{error}. Delete {library.parent} to have it built anew") from error
