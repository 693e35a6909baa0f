"""`python -m bench.gpu_tune` is `python -m cplx_kernels tune`, with the same options."""

import sys

from cplx_kernels.__main__ import main

if __name__ == "__main__":
    sys.exit(main(["tune", *sys.argv[1:]]))
