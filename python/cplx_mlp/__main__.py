"""`python -m cplx_mlp` is `cplx-mlp`, in the form that `torchrun -m` takes."""

from cplx_mlp.cli import main

main()
