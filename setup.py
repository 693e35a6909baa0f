"""Has CMake and ninja build the CPU kernels, and ships them with the binding's sources.

No torch is needed here: the binding is compiled on first import, so one wheel serves every
supported torch and Python.
"""

import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent


class BuildKernels(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return f"{Path(*fullname.split('.'))}.so"

    def build_extension(self, ext: Extension) -> None:
        subprocess.run(
            ["cmake", "-G", "Ninja", "-S", ROOT, "-B", self.build_temp, "--fresh"], check=True
        )
        subprocess.run(["cmake", "--build", self.build_temp], check=True)
        target = Path(self.get_ext_fullpath(ext.name))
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
    ext_modules=[Extension("cplx_kernels.libcplx_cpu", sources=[])],
    cmdclass={
        "build_ext": BuildKernels,
        "build_py": BuildPackages,
        "bdist_wheel": WheelForAnyPython,
    },
)
