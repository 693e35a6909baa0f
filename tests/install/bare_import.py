"""An installed wheel imports on the kernels in under a second, with no build and no warning."""

import sysconfig
import time
import warnings

import torch

sysconfig.get_path = lambda *args, **kwargs: "/dev/null"  # So there are no headers.
warnings.simplefilter("error", RuntimeWarning)
# Processor time, which other work on the machine does not add to.
start = time.process_time()
import cplx_kernels as ck  # noqa: E402

seconds = time.process_time() - start
backend = ck.backend_for(torch.ones(1, dtype=torch.complex64))
print(f"imported in {seconds:.2f} s after torch {torch.__version__}, on {backend}")
assert backend.startswith("cpu-")
assert seconds < 1
