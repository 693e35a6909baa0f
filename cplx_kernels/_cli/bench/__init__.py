"""The benchmark that `python -m cplx_kernels bench` and the scripts in bench/ share."""
