"""The commands of `python -m cplx_kernels`."""
