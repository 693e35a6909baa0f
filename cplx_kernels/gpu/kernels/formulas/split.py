"""Activations that treat the real and the imaginary part as two real numbers.

Comparisons are written so that a NaN takes the branch that keeps it.
"""

import triton
import triton.language as tl

from cplx_kernels.gpu.kernels.formulas.elementary import decay, normal_distribution


@triton.jit
def identity(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return z


@triton.jit
def identity_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return g


# A real tensor is stored from the real part alone, and loaded with no imaginary part.
real, real_backward = identity, identity_backward


@triton.jit
def relu(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return tl.where(z[0] < 0, 0.0, z[0]), tl.where(z[1] < 0, 0.0, z[1])


@triton.jit
def relu_backward(y: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return tl.where(y[0] == 0, 0.0, g[0]), tl.where(y[1] == 0, 0.0, g[1])


@triton.jit
def zrelu(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    off = tl.minimum(z[0], z[1], propagate_nan=tl.PropagateNan.ALL) <= 0
    return tl.where(off, 0.0, z[0]), tl.where(off, 0.0, z[1])


@triton.jit
def zrelu_backward(y: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return relu_backward((y[0], y[0]), g, c)


@triton.jit
def prelu(z: tl.tuple, slopes: tl.tuple) -> tl.tuple:
    re, im = z
    return tl.where(re > 0, re, re * slopes[0]), tl.where(im > 0, im, im * slopes[1])


@triton.jit
def prelu_backward(z: tl.tuple, g: tl.tuple, slopes: tl.tuple) -> tl.tuple:
    re, im = z
    return (
        tl.where(re > 0, g[0], g[0] * slopes[0]),
        tl.where(im > 0, g[1], g[1] * slopes[1]),
        tl.where(re > 0, 0.0, g[0] * re),
        tl.where(im > 0, 0.0, g[1] * im),
    )


@triton.jit
def leaky_relu(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return prelu(z, (c[0], c[0]))


@triton.jit
def leaky_relu_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return prelu_backward(z, g, (c[0], c[0]))[:2]


@triton.jit
def _shrink(v: tl.tensor, amount: tl.tensor) -> tl.tensor:
    return tl.where(tl.abs(v) <= amount, 0.0, tl.where(v < 0, v + amount, v - amount))


@triton.jit
def softshrink(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return _shrink(z[0], c[0]), _shrink(z[1], c[0])


softshrink_backward = relu_backward


@triton.jit
def gelu(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return z[0] * normal_distribution(z[0])[0], z[1] * normal_distribution(z[1])[0]


@triton.jit
def _gelu_slope(v: tl.tensor) -> tl.tensor:
    below, density = normal_distribution(v)
    return below + v * density


@triton.jit
def gelu_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return g[0] * _gelu_slope(z[0]), g[1] * _gelu_slope(z[1])


@triton.jit
def _tanh(v: tl.tensor) -> tl.tensor:
    e, rest = decay(2 * tl.abs(v))
    return tl.where(v < 0, -rest, rest) / (1 + e)


@triton.jit
def split_tanh(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return _tanh(z[0]), _tanh(z[1])


@triton.jit
def split_tanh_backward(y: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return g[0] * ((1 - y[0]) * (1 + y[0])), g[1] * ((1 - y[1]) * (1 + y[1]))


@triton.jit
def _sigmoid(v: tl.tensor) -> tl.tensor:
    e = tl.exp(-tl.abs(v))
    return tl.where(v < 0, e, 1.0) / (1 + e)


@triton.jit
def split_sigmoid(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return _sigmoid(z[0]), _sigmoid(z[1])


@triton.jit
def split_sigmoid_backward(y: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return g[0] * (y[0] * (1 - y[0])), g[1] * (y[1] * (1 - y[1]))


@triton.jit
def silu(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return z[0] * _sigmoid(z[0]), z[1] * _sigmoid(z[1])


@triton.jit
def _silu_slope(v: tl.tensor) -> tl.tensor:
    return _sigmoid(v) * (1 + v * _sigmoid(-v))


@triton.jit
def silu_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return g[0] * _silu_slope(z[0]), g[1] * _silu_slope(z[1])
