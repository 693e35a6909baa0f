"""Times large products beside the processor's peak rate, which on a shared machine keeps changing.

python bench/peak.py
"""

import argparse
import ctypes
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import stored
import torch

import cplx_kernels as ck
from cplx_kernels._cli.bench.cases import Case, Shape
from cplx_kernels._cli.bench.timing import interleave

SHAPES = [Shape(1024, 1024, 1024), Shape(2048, 2048, 2048), Shape(16384, 256, 256)]


def compiled(folder: Path) -> ctypes.CDLL:
    """With the vectors that the kernels use."""
    source, library = Path(__file__).with_suffix(".cpp"), folder / "peak.so"
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC"]
    flags += ["-mno-avx512f"] * (ck.backend_for(torch.empty(0, dtype=torch.cfloat)) == "cpu-avx2")
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
    loaded = ctypes.CDLL(str(library))
    loaded.run.restype = ctypes.c_double
    return loaded


def gflops() -> float:
    with tempfile.TemporaryDirectory() as folder:
        peak = partial(compiled(Path(folder)).run, torch.get_num_threads())
        return peak() / interleave({"peak": peak}, torch.device("cpu"), 1.0)["peak"] / 1e9


def rows(library: ctypes.CDLL, seconds: float) -> Iterator[stored.Row]:
    cpu, peak = torch.device("cpu"), partial(library.run, torch.get_num_threads())
    for shape in SHAPES:
        calls = {"peak": peak, "ours": Case(shape, "relu", "highest", False, cpu).call("ours")}
        times = interleave(calls, cpu, seconds)
        most, ours = peak() / times["peak"] / 1e9, 0.75 * shape.flops / times["ours"] / 1e9
        yield str(shape), most, ours, ours / most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="for each row")
    parser.add_argument("--out", type=Path, help="a JSON file for the figures")
    options = parser.parse_args()
    rates = {"Peak, GFLOP/s": "{:.0f}", "Ours, counting 6MNK": "{:.0f}"}
    with tempfile.TemporaryDirectory() as folder:
        columns = {"M x K x N": "", **rates, "Share of the peak": "{:.0%}"}
        stored.save(options.out, columns, rows(compiled(Path(folder)), options.seconds))


if __name__ == "__main__":
    main()
