"""Moving models and checkpoints over from torch and from its complex add-ons, the peers.

Peers are recognised by class name and never imported. The public names are in `cplx_kernels`.
"""
