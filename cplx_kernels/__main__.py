"""`python -m cplx_kernels`."""

import sys

from cplx_kernels._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
