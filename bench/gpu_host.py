"""The time that the GPU route spends on the host, over a CUDA driver that does nothing.

    python -m bench.gpu_host

CPU tensors take the whole route, down to Triton's own launcher. The yardstick is torch's layer with
ReLU on CPU tensors so tiny that it too is all overhead. A real driver adds a few microseconds to
each launch, ours and torch's alike.
"""

import ctypes
import math
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from triton.backends.nvidia.driver import CudaDriver
from triton.runtime import driver

from cplx_kernels._cli import environment
from cplx_kernels._cli.bench import contention
from cplx_kernels._cli.bench.cases import Case, Shape
from cplx_kernels._cli.bench.results import figure
from cplx_kernels._cli.bench.timing import interleave
from cplx_kernels._runtime import backends
from cplx_kernels.gpu import replay
from cplx_kernels.gpu.devices import device_at

CPU = torch.device("cpu")
ROUTES = {"direct": Shape(32, 64, 64), "packed": Shape(1024, 1024, 1024)}


@contextmanager
def stand_in_driver() -> Iterator[ctypes.CDLL]:
    """Make CPU tensors those of an H100 that computes nothing. The real driver must be absent."""
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "libcuda.so.1"), Path(__file__).with_name("libcuda_stub.c")
        flags = ["-O2", "-shared", "-fPIC", f"-Wl,-soname,{library.name}"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        stub = ctypes.CDLL(str(library))  # from here on, its name finds it
        with mock.patch.dict(os.environ, TRITON_LIBCUDA_PATH=folder):
            stand_in = CudaDriver()
            stand_in.get_current_device = lambda: -1
            stand_in.get_current_stream = lambda device: 7
            stand_in.get_device_capability = lambda device: (9, 0)
            driver.set_active(stand_in)
            with mock.patch("torch.cuda.get_device_name", return_value="stand-in"):
                device_at(-1).folder = None  # no probe could pass
            with backends.forced("triton"):
                yield stub


def main() -> None:
    if torch.cuda.is_available():
        raise SystemExit("this machine has a GPU, so time the real thing: make gpu")
    torch.set_num_threads(1)
    print(environment.summary(CPU))
    with stand_in_driver():
        for backward in (False, True):
            calls = {"torch": Case(Shape(2, 2, 2), "relu", "highest", backward, CPU).call("native")}
            launches = {}
            for name, shape in ROUTES.items():
                replay.forget_plans()
                calls[name] = Case(shape, "relu", "highest", backward, CPU).call("ours")
                calls[name]()
                launches[name] = sum(len(kept.plan.launches) for kept in replay._replays.values())
            seconds = interleave(calls, CPU, 3)
            print(f"\n{'forward plus backward' if backward else 'forward'}")
            for name, time in seconds.items():
                cells = figure(time * 1e6, "{:.1f} us"), figure(time / seconds["torch"], "{:.2f}x")
                count = f"  launches: {launches[name]}" if name in launches else ""
                print("{:8}{:>10}{:>8}".format(name, *cells) + count)
            if math.isnan(seconds["torch"]):
                print(contention.NOTICE)


if __name__ == "__main__":
    main()
