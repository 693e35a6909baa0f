"""A small product for each Fourier mode. Memory sets its pace, so it uses plain float32."""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernel import Kernel
from cplx_kernels.gpu.kernels.memory import clamped, load_block, store_block, within


@triton.jit
def _sum_terms(
    a: tl.tensor,
    b: tl.tensor,
    a_step: tl.tensor,
    b_step: tl.tensor,
    count: tl.tensor,
    CONJ_A: tl.constexpr,
    CONJ_B: tl.constexpr,
) -> tl.tuple:
    COMPLEX_A: tl.constexpr = a.dtype.element_ty == tl.int64
    COMPLEX_B: tl.constexpr = b.dtype.element_ty == tl.int64
    re = tl.zeros((a.shape[0], b.shape[1], a.shape[2]), tl.float32)
    im = re
    for _ in tl.range(0, count.to(tl.int32), num_stages=4):
        a_re, a_im = load_block(a, None)
        b_re, b_im = load_block(b, None)
        a += a_step
        b += b_step
        if CONJ_A:
            a_im = -a_im
        if CONJ_B:
            b_im = -b_im
        re += a_re * b_re
        if COMPLEX_A and COMPLEX_B:
            re -= a_im * b_im
        if COMPLEX_A:
            im += a_im * b_re
        if COMPLEX_B:
            im += a_re * b_im
    return re, im


# fmt: off
@Kernel
def modewise_product(
    a: tl.tensor, b: tl.tensor, out: tl.tensor,
    p: tl.int64, q: tl.int64, r: tl.int64,
    modes: tl.int64, size1: tl.int64, size2: tl.int64, size3: tl.int64,
    a_p: tl.int64, a_r: tl.int64, a_0: tl.int64, a_1: tl.int64, a_2: tl.int64, a_3: tl.int64,
    b_r: tl.int64, b_q: tl.int64, b_0: tl.int64, b_1: tl.int64, b_2: tl.int64, b_3: tl.int64,
    CONJ_A: tl.constexpr, CONJ_B: tl.constexpr,
    P: tl.constexpr, Q: tl.constexpr, MODES: tl.constexpr, RUN: tl.constexpr,
) -> None:
    # fmt: on
    """A (P, Q, MODES) block of out[p, q, mode] = sum over r of a[p, r, mode] b[r, q, mode].

    With `RUN`, terms are first summed in runs of that length, which keeps a long sum accurate.
    """
    program = tl.program_id(0).to(tl.int64)
    down, across = tl.cdiv(p, P), tl.cdiv(q, Q)
    first_q, first_p = program % across * Q, program // across % down * P
    first_mode = program // (across * down) * MODES
    ps = (first_p + clamped(p - first_p, P))[:, None, None]
    qs = (first_q + clamped(q - first_q, Q))[None, :, None]
    mode = (first_mode + clamped(modes - first_mode, MODES))[None, None, :]

    i3, rest = mode % size3, mode // size3
    i2, rest = rest % size2, rest // size2
    i1, i0 = rest % size1, rest // size1
    a += ps * a_p + (i0 * a_0 + i1 * a_1 + i2 * a_2 + i3 * a_3)
    b += qs * b_q + (i0 * b_0 + i1 * b_1 + i2 * b_2 + i3 * b_3)

    if RUN is None:
        re, im = _sum_terms(a, b, a_r, b_r, r, CONJ_A, CONJ_B)
    else:
        re = tl.zeros((P, Q, MODES), tl.float32)
        im = re
        for start in range(0, r, RUN):
            term = tl.cast(start, tl.int64)
            count = tl.minimum(r - term, RUN)
            run_re, run_im = _sum_terms(
                a + term * a_r, b + term * b_r, a_r, b_r, count, CONJ_A, CONJ_B
            )
            re += run_re
            im += run_im

    rows = within(p - first_p, P)[:, None, None] & within(q - first_q, Q)[None, :, None]
    mask = rows & within(modes - first_mode, MODES)[None, None, :]
    out += ps * (q * modes) + (qs * modes + mode)
    store_block(out, re, im, mask)
