"""The activations on (re, im) tiles, by family. Real-valued ones leave their value in re.

c0 and c1 are an activation's constants; modReLU's learnable bias takes the place of c0.
Gradients follow torch: the derivatives of the loss by the real and the imaginary part.
"""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.activations.oscillating import (
    gabor,
    gabor_backward,
    tanh,
    tanh_backward,
)
from cplx_kernels.gpu.kernels.activations.radial import radial, radial_backward
from cplx_kernels.gpu.kernels.activations.split import split, split_backward


@triton.constexpr_function
def _is_split(name: str) -> bool:
    return name in ("relu", "leaky_relu", "gelu", "split_tanh", "split_sigmoid", "softshrink")


@triton.jit
def activate(
    re: tl.tensor, im: tl.tensor, c0: tl.tensor, c1: tl.tensor, NAME: tl.constexpr
) -> tl.tuple:
    if NAME == "identity" or NAME == "real":
        pass
    elif _is_split(NAME):
        re, im = split(re, c0, NAME), split(im, c0, NAME)
    elif NAME == "zrelu":
        off = tl.minimum(re, im, propagate_nan=tl.PropagateNan.ALL) <= 0
        re, im = tl.where(off, 0.0, re), tl.where(off, 0.0, im)
    elif NAME == "tanh":
        re, im = tanh(re, im)
    elif NAME == "gabor":
        re, im = gabor(re, im, c0, c1)
    else:
        re, im = radial(re, im, c0, NAME)
    return re, im


@triton.jit
def activate_backward(
    re: tl.tensor,
    im: tl.tensor,
    g_re: tl.tensor,
    g_im: tl.tensor,
    c0: tl.tensor,
    c1: tl.tensor,
    NAME: tl.constexpr,
) -> tl.tuple:
    """Gradients of z and of c0, from the saved output or pre-activation (re, im)."""
    d_c0 = tl.full(re.shape, 0, tl.float32)
    if _is_split(NAME):
        re, im = split_backward(re, g_re, c0, NAME), split_backward(im, g_im, c0, NAME)
    elif NAME == "zrelu":
        re, im = tl.where(re == 0, 0.0, g_re), tl.where(re == 0, 0.0, g_im)
    elif NAME == "tanh":
        re, im = tanh_backward(re, im, g_re, g_im)
    elif NAME == "gabor":
        re, im = gabor_backward(re, im, g_re, g_im, c0, c1)
    else:
        re, im, d_c0 = radial_backward(re, im, g_re, g_im, c0, NAME)
    return re, im, d_c0
