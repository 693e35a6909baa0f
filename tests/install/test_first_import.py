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

import pytest

from cplx_kernels._runtime import binding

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
print(json.dumps([ck.__file__, backend, [str(each.message) for each in caught]]))
"""


def start(site, cache, before="", **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CPLX_", "TRITON_"))}
    variables |= {"PYTHONPATH": str(site), "CPLX_KERNELS_CACHE": str(cache)}
    return subprocess.Popen(
        [sys.executable, "-c", PROBE.format(before=before)],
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


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site packages")
    package = folder / "cplx_kernels"
    shutil.copytree(binding._PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(binding._CSRC, package / "csrc", dirs_exist_ok=True)
    set_writable(folder, False)
    yield folder
    set_writable(folder, True)


@pytest.fixture
def built_cache(tmp_path):
    """A copy of the binding that this process runs on."""
    name = binding.digest()
    return shutil.copytree(binding.cache_folder() / name, tmp_path / "image" / name).parent


def test_two_imports_at_once_after_a_killed_build_compile_once(site, tmp_path):
    cache, started, compiler = tmp_path / "a cache", tmp_path / "started", tmp_path / "stalling-c++"
    os.mkfifo(started)
    compiler.write_text(
        '#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\n'
        f'echo half a library > "$2"\necho > {shlex.quote(str(started))}\nsleep 600\n'
    )
    compiler.chmod(0o755)
    before = contents(site)
    # The process holds the pipe open too, so that reading ends if it never reaches the compiler.
    hold = f"pipe = open({str(started)!r}, 'w')"
    with start(site, cache, hold, CXX=shlex.quote(str(compiler))) as killed, started.open() as pipe:
        assert pipe.readline() == "\n", killed.stderr.read()
        os.killpg(killed.pid, signal.SIGKILL)
    runs = [finish(process) for process in [start(site, cache), start(site, cache)]]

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


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_working_compiler_there_is_one_warning(site, tmp_path, compiler):
    run = finish(start(site, tmp_path, CXX=compiler))
    assert run.backend == "reference"
    (warning,) = run.warnings
    assert compiler in warning
    assert "Install a C++20 compiler" in warning


def test_an_unusable_cache_folder_is_named(site, tmp_path):
    (tmp_path / "a file").touch()
    (warning,) = finish(start(site, tmp_path / "a file")).warnings
    assert "a file" in warning
    assert "CPLX_KERNELS_CACHE" in warning


def test_an_upgrade_of_torch_or_of_the_sources_asks_for_a_new_build(tmp_path, monkeypatch):
    monkeypatch.setattr(binding, "_CSRC", shutil.copytree(binding._CSRC, tmp_path / "csrc"))
    digests = {binding.digest()}
    monkeypatch.setattr("torch.version.git_version", "another commit")
    digests.add(binding.digest())
    with (tmp_path / "csrc" / "ops" / "product.cpp").open("a") as source:
        source.write("\n")
    assert len(digests | {binding.digest()}) == 3
