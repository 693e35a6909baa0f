"""What `make gpu` runs, in the order of what it tells: figures first, then the long tests.

A step is a Python command line. In it, {device} is the device and {out} the step's own folder.
"""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Stage(NamedTuple):
    steps: dict[str, str]
    #: Tests run side by side, since compiling takes most of their time. Figures run alone.
    tests: bool = False


def _pytest(files: list[Path], options: str = "") -> dict[str, str]:
    paths = sorted(file.relative_to(ROOT).as_posix() for file in files)
    command = "-m pytest --verbose --tb=short -p no:cacheprovider"
    return {path[6:-3].replace("/", "-"): f"{command} {path} {options}" for path in paths}


def _on_every_backend(*folders: str) -> dict[str, str]:
    """The Triton cases of the tests that take a fixture of tests/conftest.py."""
    fixture = re.compile(r"[( ](backend|kernel|hardware)[,)]")
    files = [file for folder in folders for file in (ROOT / "tests" / folder).rglob("test_*.py")]
    return _pytest([file for file in files if fixture.search(file.read_text())], "-k triton")


def stages() -> dict[str, Stage]:
    # One shape for each route. The benchmark checks each result before it times it.
    bench = "-m cplx_kernels bench --device {device} --seconds 0.05"
    bench += " --shape 128,207,207 --shape 16384,256,256 --shape 4096,4096,4096"
    first = {"highest": bench, "high": f"{bench} --precision high"}
    if data := os.environ.get("CPLX_TEST_DATA"):
        first["mnist"] = (
            "-m cplx_mlp train --data mnist --hidden 32,64,32 --activation relu --epochs 5 "
            f"--data-dir {shlex.quote(os.path.abspath(data))} --device {{device}} --out {{out}}/run"
        )
    timing = "--device {device} --seconds 0.1"
    models = "torch-mlp", "torch-cnn", "torch-unet", "wire"
    # Compiling for other chips needs no GPU, and is left to `make test`.
    kernels = [f for f in (ROOT / "tests/gpu").glob("test_*.py") if f.stem != "test_compiled"]
    tune = f"-m cplx_kernels tune {timing} --out {{out}}/tune.json"
    return {
        "first": Stage(first),
        "check": Stage({"ops": "-m cplx_kernels check"}),
        "products": Stage({"suite": f"bench/suite.py --quick {timing} --out {{out}}"}),
        "layers": Stage(
            {
                "convolutions": f"bench/convolutions.py {timing} --out {{out}}",
                "norms": f"bench/layers.py {timing}",
                "activations": f"-m bench.activations {timing}",
            }
        ),
        "models": Stage(
            {
                m: f"bench/whole_models.py --device {{device}} --seconds 1 --model {m}"
                for m in models
            }
        ),
        "kernel-tests": Stage(_pytest(kernels), tests=True),
        "op-tests": Stage(_on_every_backend("ops"), tests=True),
        "layer-tests": Stage(_on_every_backend("nn", "pytorch", "adapt"), tests=True),
        # Last, so that all the figures above are those of the built-in rule.
        "tune": Stage({name: f"{tune} --precision {name}" for name in ("highest", "high")}),
    }
