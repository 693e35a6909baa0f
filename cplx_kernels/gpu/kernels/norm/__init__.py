"""The norms, as `cplx_kernels/_ops/norm/definition.py` defines them.

Moments are summed, and elements standardised, in double precision: float32 would lose the thin
direction of nearly collinear parts. Everything after that is float32. No sum uses atomics.
"""
