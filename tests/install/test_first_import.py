"""First imports in new processes, from a read-only copy of the package laid out as in a wheel."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from cplx_kernels._runtime import binding, compiler

PROBE = """
import json, sys, warnings
import torch
{before}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import cplx_kernels as ck
    x = torch.full((17, 1), 1 + 1j, requires_grad=True)
    for _ in range(2):
        y = ck.linear(x, torch.tensor([[1 + 2j]]), activation="relu")
        y.imag.sum().backward()
    backend = ck.backend_for(x)
assert (y == 3j).all() and (x.grad == 4 + 2j).all(), (y, x.grad)
{after}
print(json.dumps([ck.__file__, backend, [str(each.message) for each in caught]]))
"""


def start(site, cache, before="", after="", **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CPLX_", "TRITON_"))}
    variables |= {"PYTHONPATH": str(site), "CPLX_KERNELS_CACHE": str(cache)}
    return subprocess.Popen(
        [sys.executable, "-c", PROBE.format(before=before, after=after)],
        cwd=site,
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    file, backend, warnings = json.loads(output)
    return SimpleNamespace(
        file=Path(file), backend=backend, warnings=warnings, built="building the binding" in errors
    )


def contents(folder):
    """Root may write anywhere, so permissions alone do not show that nothing was written."""
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}


def set_writable(folder, writable):
    for path in (folder, *folder.rglob("*")):
        mode = path.stat().st_mode
        path.chmod(mode | 0o200 if writable else mode & ~0o222)


def copy_package(folder):
    package = folder / "cplx_kernels"
    shutil.copytree(compiler.PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(compiler.CSRC, package / "csrc", dirs_exist_ok=True)
    return package


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = copy_package(tmp_path_factory.mktemp("site packages")).parent
    set_writable(folder, False)
    yield folder
    set_writable(folder, True)


@pytest.fixture
def built_cache(tmp_path):
    """A copy of the binding that this process runs on."""
    name = binding.digest()
    return shutil.copytree(binding.cache_folder() / name, tmp_path / "image" / name).parent


def test_two_imports_at_once_after_a_killed_build_compile_once(site, built_cache, tmp_path):
    cache, started, cxx = tmp_path / "a cache", tmp_path / "started", tmp_path / "stalling-c++"
    os.mkfifo(started)
    cxx.write_text(
        '#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\n'
        f'echo half a library > "$2"\necho > {shlex.quote(str(started))}\nsleep 600\n'
    )
    cxx.chmod(0o755)
    before = contents(site)
    # The process holds the pipe open too, so that reading ends if it never reaches the compiler.
    hold = f"pipe = open({str(started)!r}, 'w')"
    with start(site, cache, hold, CXX=shlex.quote(str(cxx))) as killed, started.open() as pipe:
        assert pipe.readline() == "\n", killed.stderr.read()
        os.killpg(killed.pid, signal.SIGKILL)
    # A real build takes minutes. This one finds every header, and links the binding that we have.
    (built,) = built_cache.rglob("*.so")
    cxx.write_text(
        '#!/bin/sh\ncase " $* " in *" -c "*) exec c++ -M "$@";; esac\n'
        f'while [ "$1" != -o ]; do shift; done\ncp {shlex.quote(str(built))} "$2"\n'
    )
    both = [start(site, cache, CXX=shlex.quote(str(cxx))) for _ in range(2)]
    runs = [finish(process) for process in both]

    assert sorted(run.built for run in runs) == [False, True]
    for run in runs:
        assert run.file.is_relative_to(site)
        assert run.backend.startswith("cpu-")
        assert run.warnings == []
    assert len(list(cache.rglob("*.so"))) == 1
    assert contents(site) == before


def test_a_copied_cache_needs_no_compiler_no_writing_and_no_triton(site, built_cache):
    before = contents(built_cache)
    run = finish(start(site, built_cache, "sys.modules['triton'] = None", CXX="no-such-compiler"))
    assert run.backend.startswith("cpu-")
    assert (run.warnings, run.built) == ([], False)
    assert contents(built_cache) == before


def test_wanting_a_missing_triton_warns_once(site, built_cache):
    variables = {"CPLX_KERNELS_BACKEND": "triton", "TRITON_INTERPRET": "1"}
    run = finish(start(site, built_cache, "sys.modules['triton'] = None", **variables))
    assert run.backend != "triton"
    (warning,) = run.warnings
    assert "Install the triton" in warning


@pytest.mark.parametrize("cxx", ["no-such-compiler", "false"])
def test_without_a_working_compiler_there_is_one_warning(site, tmp_path, cxx):
    run = finish(start(site, tmp_path, CXX=cxx))
    assert run.backend == "reference"
    (warning,) = run.warnings
    assert cxx in warning
    assert "Install a C++20 compiler" in warning
    assert "make wheel" in warning
    assert "CPLX_KERNELS_CACHE" in warning


def test_an_unusable_cache_folder_is_named(site, tmp_path):
    (tmp_path / "a file").touch()
    (warning,) = finish(start(site, tmp_path / "a file")).warnings
    assert "a file" in warning
    assert "CPLX_KERNELS_CACHE" in warning


def test_an_upgrade_of_torch_or_of_the_sources_asks_for_a_new_build(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "CSRC", shutil.copytree(compiler.CSRC, tmp_path / "csrc"))
    digests = {binding.digest()}
    monkeypatch.setattr("torch.version.git_version", "another commit")
    digests.add(binding.digest())
    with (tmp_path / "csrc" / "ops" / "product.cpp").open("a") as source:
        source.write("\n")
    assert len(digests | {binding.digest()}) == 3


def test_a_binding_in_the_wheel_serves_every_build_of_its_torch(tmp_path, built_cache, monkeypatch):
    package = copy_package(tmp_path / "wheel")
    monkeypatch.setattr(torch, "__version__", torch.__version__.partition("+")[0] + "+another")
    place = package / binding.in_wheel().relative_to(compiler.PACKAGE)
    shutil.copytree(next(built_cache.iterdir()), place.parent)
    run = finish(start(package.parent, "/dev/null/cache", CXX="no-such-compiler"))
    assert run.backend.startswith("cpu-")
    assert (run.warnings, run.built) == ([], False)


def test_windows_gets_plain_torch_after_one_warning(site, tmp_path):
    before = (
        "import os, platform, scipy, typer, filelock; platform.system = lambda: 'Windows'\n"
        "sys.modules['fcntl'] = sys.modules['resource'] = None\n"
        "del os.sched_getaffinity, os.sysconf"
    )
    after = "import cplx_kernels.__main__, cplx_mlp.cli"
    run = finish(start(site, tmp_path, before, after))
    assert run.backend == "reference"
    (warning,) = run.warnings
    assert "not for Windows" in warning


def test_a_library_that_is_missing_or_stale_says_to_reinstall(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "CSRC", shutil.copytree(compiler.CSRC, tmp_path / "csrc"))
    for header in compiler.CSRC.rglob("api.h"):
        original = header.read_bytes()
        header.write_bytes(original + b"\n")
        with pytest.raises(compiler.BindingError, match=r"other api\.h files .* Reinstall"):
            binding.load()
        header.write_bytes(original)
    monkeypatch.setattr(compiler, "PACKAGE", tmp_path)
    with pytest.raises(compiler.BindingError, match=r"was not built.* reinstall"):
        binding.load()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have their own places")
@pytest.mark.parametrize(
    ("variable", "parent"), [("/x", "/x"), ("", "/h/.cache"), (None, "/h/.cache")]
)
def test_the_cache_stays_where_it_was(variable, parent):
    variables = {"HOME": "/h"} | ({} if variable is None else {"XDG_CACHE_HOME": variable})
    with mock.patch.dict(os.environ, variables, clear=True):
        assert binding.cache_folder() == Path(parent, "cplx-kernels")
