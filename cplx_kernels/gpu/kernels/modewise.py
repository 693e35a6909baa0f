"""A small product for each Fourier mode. Memory sets its pace, so it uses plain float32."""

import triton.language as tl

from cplx_kernels.gpu.kernels.operands import load_parts, store_parts, within
from cplx_kernels.gpu.launch import Kernel

#: Terms are summed in runs of this length, so that rounding errors stay small in a long sum.
_RUN = tl.constexpr(128)


# fmt: off
@Kernel
def modewise_product(
    a: tl.tensor, b: tl.tensor, out: tl.tensor,
    p: tl.int64, q: tl.int64, r: tl.int64,
    modes: tl.int64, size1: tl.int64, size2: tl.int64, size3: tl.int64,
    a_p: tl.int64, a_r: tl.int64, a_0: tl.int64, a_1: tl.int64, a_2: tl.int64, a_3: tl.int64,
    b_r: tl.int64, b_q: tl.int64, b_0: tl.int64, b_1: tl.int64, b_2: tl.int64, b_3: tl.int64,
    CONJ_A: tl.constexpr, CONJ_B: tl.constexpr,
    P: tl.constexpr, Q: tl.constexpr, MODES: tl.constexpr,
) -> None:
    # fmt: on
    """A (P, Q, MODES) block of out[p, q, mode] = sum over r of a[p, r, mode] b[r, q, mode]."""
    program = tl.program_id(0).to(tl.int64)
    down, across = tl.cdiv(p, P), tl.cdiv(q, Q)
    first_q, first_p = program % across * Q, program // across % down * P
    first_mode = program // (across * down) * MODES
    ps = (first_p + tl.arange(0, P))[:, None, None]
    qs = (first_q + tl.arange(0, Q))[None, :, None]
    mode = (first_mode + tl.arange(0, MODES))[None, None, :]
    mode_mask = within(modes - first_mode, MODES)[None, None, :]
    a_mask = within(p - first_p, P)[:, None, None] & mode_mask
    b_mask = within(q - first_q, Q)[None, :, None] & mode_mask

    i3, rest = mode % size3, mode // size3
    i2, rest = rest % size2, rest // size2
    i1, i0 = rest % size1, rest // size1
    a += ps * a_p + (i0 * a_0 + i1 * a_1 + i2 * a_2 + i3 * a_3)
    b += qs * b_q + (i0 * b_0 + i1 * b_1 + i2 * b_2 + i3 * b_3)
    COMPLEX_A: tl.constexpr = a.dtype.element_ty == tl.int64
    COMPLEX_B: tl.constexpr = b.dtype.element_ty == tl.int64

    total_re = tl.zeros((P, Q, MODES), tl.float32)
    total_im = total_re
    for start in range(0, r, _RUN):
        re = tl.zeros((P, Q, MODES), tl.float32)
        im = re
        for _ in tl.range(0, tl.minimum(r - start, _RUN).to(tl.int32), num_stages=4):
            a_re, a_im = load_parts(a, a_mask)
            b_re, b_im = load_parts(b, b_mask)
            a += a_r
            b += b_r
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
        total_re += re
        total_im += im
    store_parts(out + (ps * q + qs) * modes + mode, total_re, total_im, a_mask & b_mask)
