"""Has CMake and ninja build the CPU kernels, and ships them with the binding's sources.

No torch is needed here: the binding is compiled on first import, or by scripts/wheel.sh. Where the
kernels cannot be built, the package goes without them, unless CPLX_KERNELS_REQUIRED is 1.
"""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
OPTIONAL = os.environ.get("CPLX_KERNELS_REQUIRED") != "1"


def tell_user(message: str) -> None:
    """pip hides the output of a build that succeeds, so the terminal gets a copy."""
    print(message, file=sys.stderr, flush=True)
    with suppress(OSError), open("CON" if os.name == "nt" else "/dev/tty", "w") as terminal:
        print(f"\n{message}", file=terminal)


class BuildKernels(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return f"{Path(*fullname.split('.'))}{'.dylib' if sys.platform == 'darwin' else '.so'}"

    def build_extension(self, ext: Extension) -> None:
        target = Path(self.get_ext_fullpath(ext.name))
        try:
            subprocess.run(
                ["cmake", "-G", "Ninja", "-S", ROOT, "-B", self.build_temp, "--fresh"], check=True
            )
            subprocess.run(["cmake", "--build", self.build_temp], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            if not ext.optional:
                raise
            # An earlier build's library must not pass for that of these sources.
            target.unlink(missing_ok=True)
            if self.editable_mode:
                (ROOT / self.get_ext_filename(ext.name)).unlink(missing_ok=True)
            print(error, file=sys.stderr)
            tell_user(
                "warning: cplx-kernels could not build its kernels, so everything will run in "
                "plain torch, more slowly. They need a C++20 compiler, on Linux or macOS. "
                "pip's --verbose shows the cause."
            )
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(self.build_temp, target.name), target)


class BuildPackages(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            sources = Path(self.build_lib, "cplx_kernels", "csrc")
            shutil.rmtree(sources, ignore_errors=True)
            shutil.copytree(ROOT / "csrc" / "ops", sources / "ops")
            for header in (ROOT / "csrc").rglob("api.h"):
                target = sources / header.relative_to(ROOT / "csrc")
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(header, target)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    packages=[*find_packages(include=["cplx_kernels*"]), *find_packages("python")],
    package_dir={"cplx_kernels": "cplx_kernels", "cplx_mlp": "python/cplx_mlp"},
    package_data={"": ["py.typed", "*.csv"]},
    ext_modules=[Extension("cplx_kernels.libcplx_cpu", sources=[], optional=OPTIONAL)],
    cmdclass={
        "build_ext": BuildKernels,
        "build_py": BuildPackages,
        "bdist_wheel": WheelForAnyPython,
    },
)
