"""What pip builds where there is no compiler."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LIBRARY = "cplx_kernels/libcplx_cpu.so"


@pytest.fixture
def build(tmp_path):
    """Calls the hook that pip calls, on the build's files and packages with little in them."""
    for name in ("setup.py", "pyproject.toml", "CMakeLists.txt", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "csrc", tmp_path / "csrc")
    for package in (tmp_path / "cplx_kernels", tmp_path / "python/cplx_mlp"):
        package.mkdir(parents=True)
        (package / "__init__.py").touch()
    (tmp_path / LIBRARY).write_text("of an earlier build")

    def build(hook, required=""):
        return subprocess.run(
            [sys.executable, "-c", f"from setuptools.build_meta import {hook}; {hook}('dist')"],
            cwd=tmp_path,
            env=os.environ | {"CXX": "no-such-compiler", "CPLX_KERNELS_REQUIRED": required},
            capture_output=True,
            text=True,
            check=False,
            start_new_session=True,  # With no terminal to warn.
        )

    return build


@pytest.mark.parametrize("hook", ["build_wheel", "build_editable"])
def test_it_says_so_and_succeeds(build, tmp_path, hook):
    result = build(hook)
    assert result.returncode == 0, result.stderr
    assert "everything will run in plain torch" in result.stderr
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert LIBRARY not in zipfile.ZipFile(wheel).namelist()
    assert (tmp_path / LIBRARY).exists() == (hook == "build_wheel")


def test_it_fails_if_the_kernels_were_asked_for(build, tmp_path):
    result = build("build_wheel", required="1")
    assert result.returncode != 0
    assert "cmake" in result.stderr
    assert not list(tmp_path.glob("dist/*.whl"))
