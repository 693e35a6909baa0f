"""Launcher of the per-mode product."""

import math

import torch
from torch import Tensor

from cplx_kernels.gpu.dense import product
from cplx_kernels.gpu.kernels.modewise import modewise_product
from cplx_kernels.gpu.launch import cdiv

#: A program is one warp: a mode for each thread, which keeps a block of outputs in registers.
_MODES = 32
#: Longer sums go in runs, whose second set of accumulators leaves room for a smaller block.
_RUN = 128


def modewise(a: Tensor, b: Tensor, out: Tensor, conj_a: bool, conj_b: bool, precision: str) -> None:
    """Write out[p, q, ...] = sum over r of op(a)[p, r, ...] op(b)[r, q, ...].

    There are up to four mode axes, with any strides. `out` is contiguous, and gets the real part
    if it is real. One operand may be real.
    """
    p, r, *axes = a.shape
    q = b.shape[1]
    modes = math.prod(axes)
    if 2 * modes < _MODES and p * q * r >= 2**18:
        # Too few modes to fill a warp, and large matrices: that is a grouped product.
        x, w = a.reshape(p, r, modes).permute(2, 0, 1), b.reshape(r, q, modes).permute(2, 1, 0)
        y = out.new_empty((modes, p, q))
        activation = "identity" if out.is_complex() else "real"
        product(x, w, None, None, y, None, activation, [], precision, conj_a, conj_b)
        out.view(p, q, modes).copy_(y.permute(1, 2, 0))
        return
    absent = 4 - len(axes)
    inner_sizes = (*axes, 1, 1, 1, 1)[1:4]
    strides = (*a.stride(), *(0,) * absent, *b.stride(), *(0,) * absent)
    rows, columns, run = (8, 4, None) if r <= _RUN else (4, 4, _RUN)
    with torch.cuda.device(out.get_device()):
        modewise_product(
            cdiv(p, rows) * cdiv(q, columns) * cdiv(modes, _MODES),
            (a, b, out),
            (p, q, r, modes, *inner_sizes, *strides),
            (conj_a, conj_b, rows, columns, _MODES, run),
            warps=1,
        )
