"""The per-mode product."""

import math
from functools import partial

from torch import Tensor

from cplx_kernels.gpu import probes, replay
from cplx_kernels.gpu.dense import product
from cplx_kernels.gpu.kernels.modewise import modewise_product
from cplx_kernels.gpu.plan import Plan, cdiv
from cplx_kernels.gpu.views import View

#: A program is one warp: a mode for each thread, which keeps a block of outputs in registers.
_MODES = 32
#: Longer sums go in runs, whose second set of accumulators leaves room for a smaller block.
_RUN = 128


def plan_modewise(plan: Plan, a: View, b: View, out: View, conj_a: bool, conj_b: bool) -> None:
    p, r, *axes = a.shape
    q, modes = b.shape[1], math.prod(axes)
    rows, columns, run = (8, 4, None) if r <= _RUN else (4, 4, _RUN)
    strides = {
        f"{name}_{axis}": stride
        for name, view, letters in (("a", a, "pr0123"), ("b", b, "rq0123"))
        for axis, stride in zip(letters, (*view.strides, 0, 0, 0, 0), strict=False)
    }
    _, size1, size2, size3, *_ = *axes, 1, 1, 1, 1
    plan.launch(
        modewise_product,
        cdiv(p, rows) * cdiv(q, columns) * cdiv(modes, _MODES),
        warps=1,
        all_registers=True,
        a=a,
        b=b,
        out=out,
        **strides,
        p=p,
        q=q,
        r=r,
        modes=modes,
        size1=size1,
        size2=size2,
        size3=size3,
        CONJ_A=conj_a,
        CONJ_B=conj_b,
        P=rows,
        Q=columns,
        MODES=_MODES,
        RUN=run,
    )
    terms = _RUN + 9 if run else 9
    plan.probe = partial(probes.modewise, plan_modewise, (a, b, out), terms, conj_a, conj_b)


def modewise(a: Tensor, b: Tensor, out: Tensor, conj_a: bool, conj_b: bool, precision: str) -> bool:
    """Write out[p, q, ...] = sum over r of op(a)[p, r, ...] op(b)[r, q, ...].

    There are up to four mode axes, with any strides. `out` is contiguous, and gets the real part
    if it is real. One operand may be real.
    """
    p, r, *axes = a.shape
    q, modes = b.shape[1], math.prod(axes)
    few_modes = 2 * modes < _MODES and p * q * r >= 2**18
    if not few_modes and r <= _RUN**2:
        return replay.run(plan_modewise, (a, b, out), (conj_a, conj_b))
    # Large matrices with too few modes to fill a warp, or sums too long for two levels of runs:
    # those are a grouped product.
    x, w = a.reshape(p, r, modes).permute(2, 0, 1), b.reshape(r, q, modes).permute(2, 1, 0)
    y = out.new_empty((modes, p, q))
    activation = "identity" if out.is_complex() else "real"
    done = product(x, w, None, None, y, None, activation, [], precision, conj_a, conj_b)
    out.view(p, q, modes).copy_(y.permute(1, 2, 0))
    return done
