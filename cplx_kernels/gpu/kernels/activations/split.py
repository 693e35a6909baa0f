"""Split activations: one real function, on the real and on the imaginary part.

Comparisons are written so that a NaN takes the branch that keeps it.
"""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.activations.elementary import decay, normal_distribution


@triton.jit
def split(v: tl.tensor, c: tl.tensor, NAME: tl.constexpr) -> tl.tensor:
    if NAME == "relu":
        out = tl.where(v < 0, 0.0, v)
    elif NAME == "leaky_relu":
        out = tl.where(v > 0, v, v * c)
    elif NAME == "softshrink":
        out = tl.where(tl.abs(v) <= c, 0.0, tl.where(v < 0, v + c, v - c))
    elif NAME == "gelu":
        below, _ = normal_distribution(v)
        out = v * below
    elif NAME == "split_tanh":
        e, rest = decay(2 * tl.abs(v))
        out = tl.where(v < 0, -rest, rest) / (1 + e)
    else:
        tl.static_assert(NAME == "split_sigmoid")
        e = tl.exp(-tl.abs(v))
        out = tl.where(v < 0, e, 1.0) / (1 + e)
    return out


@triton.jit
def split_backward(v: tl.tensor, g: tl.tensor, c: tl.tensor, NAME: tl.constexpr) -> tl.tensor:
    """v is the pre-activation for leaky_relu and gelu, and the output for the others."""
    if NAME == "relu" or NAME == "softshrink":
        out = tl.where(v == 0, 0.0, g)
    elif NAME == "leaky_relu":
        out = tl.where(v > 0, g, g * c)
    elif NAME == "gelu":
        below, density = normal_distribution(v)
        out = g * (below + v * density)
    elif NAME == "split_tanh":
        out = g * ((1 - v) * (1 + v))
    else:
        tl.static_assert(NAME == "split_sigmoid")
        out = g * (v * (1 - v))
    return out
