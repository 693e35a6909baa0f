"""Real forms of the elementary functions.

They keep the C library's results on the branch cuts, and wherever a result is finite although a
square or an exponential on the way to it is not.
"""

import math
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._graph.lower.arithmetic import angle, modulus, reciprocal
from cplx_kernels._graph.lower.parts import Parts
from cplx_kernels._graph.lower.table import rule

aten = torch.ops.aten


def _exp_in_two(x: Tensor) -> tuple[Tensor, Tensor]:
    """Two factors of exp x. Times a small sine, it may be finite though it overflows alone."""
    step = 64.0 if x.dtype == torch.float32 else 512.0
    large = x > step
    rest = torch.where(large, x - step, x).exp()
    return rest, torch.where(large, x.new_full((), math.exp(step)), 1.0)


def _times_i(z: Parts) -> Parts:
    return Parts(-z.im, z.re)


def _over_i(z: Parts) -> Parts:
    return Parts(z.im, -z.re)


@rule(aten.exp)
def exp(z: Parts) -> Parts:
    first, second = _exp_in_two(z.re)
    y = torch.where(z.re == -math.inf, torch.where(z.im.abs() < math.inf, z.im, 0.0), z.im)
    return Parts(first * y.cos() * second, torch.where(y == 0, y, first * y.sin() * second))


@rule(aten.expm1)
def expm1(z: Parts) -> Parts:
    half = (0.5 * z.im).sin()
    return Parts(z.re.expm1() * z.im.cos() - 2 * half * half, z.re.exp() * z.im.sin())


@rule(aten.log)
def log(z: Parts) -> Parts:
    x, y = z.re.abs(), z.im.abs()
    large, small = torch.maximum(x, y), torch.minimum(x, y)
    ratio = torch.where(large == small, 1.0, small / large)
    far = large.log() + 0.5 * (ratio * ratio).log1p()
    near = 0.5 * ((large - 1) * (large + 1) + small * small).log1p()
    re = torch.where((large > 0.5) & (large < 2), near, far)
    return Parts(torch.where(x.isinf() | y.isinf(), math.inf, re), angle(z))


@rule(aten.log2)
def log2(z: Parts) -> Parts:
    return log(z).map(torch.div, math.log(2))


@rule(aten.log10)
def log10(z: Parts) -> Parts:
    return log(z).map(torch.div, math.log(10))


@rule(aten.log1p)
def log1p(z: Parts) -> Parts:
    far = log(Parts(z.re + 1, z.im))
    near = 0.5 * (z.re * (z.re + 2) + z.im * z.im).log1p()
    return Parts(torch.where((z.re.abs() < 0.5) & (z.im.abs() < 0.5), near, far.re), far.im)


@rule(aten.sqrt)
def sqrt(z: Parts) -> Parts:
    # A power of two keeps |z| + |Re z| from overflowing, and subnormal values from losing digits.
    large = torch.maximum(z.re.abs(), z.im.abs()) > 1
    scaled = z.map(torch.mul, torch.where(large, 2.0**-2, 2.0**60))
    root = (0.5 * (modulus(scaled) + scaled.re.abs())).sqrt() * torch.where(large, 2.0, 2.0**-30)
    other = torch.where(root == 0, 0.0, z.im.abs() / (2 * root))
    other = torch.where(z.im.isinf(), math.inf, other)
    left = z.re < 0
    re, im = torch.where(left, other, root), torch.where(left, root, other)
    return Parts(re, torch.where((z.im < 0) | (z.im.reciprocal() < 0), -im, im))


@rule(aten.rsqrt)
def rsqrt(z: Parts) -> Parts:
    return reciprocal(sqrt(z))


def _hyperbolic(z: Parts, odd: bool) -> Parts:
    """cosh x cos y + i sinh x sin y, or if odd, sinh x cos y + i cosh x sin y."""
    x, y = z.re, z.im
    first, second = _exp_in_two(x.abs())
    far = x.abs() > 20
    rise = x.abs().expm1()  # Unlike exp, it keeps the digits of a small sinh.
    cosh = 0.5 * torch.where(far, first, first + first.reciprocal())
    sinh = 0.5 * torch.where(far, first, rise + rise / first)
    sinh = torch.where(x == 0, x, torch.where(x < 0, -sinh, sinh))
    along, across = (sinh, cosh) if odd else (cosh, sinh)
    im = torch.where(y == 0, y * across.clamp(-1, 1), across * y.sin() * second)
    return Parts(along * y.cos() * second, im)


@rule(aten.cosh)
def cosh(z: Parts) -> Parts:
    return _hyperbolic(z, odd=False)


@rule(aten.sinh)
def sinh(z: Parts) -> Parts:
    return _hyperbolic(z, odd=True)


@rule(aten.cos)
def cos(z: Parts) -> Parts:
    return cosh(_times_i(z))


@rule(aten.sin)
def sin(z: Parts) -> Parts:
    return _over_i(sinh(_times_i(z)))


@rule(aten.tanh)
def tanh(z: Parts) -> Parts:
    """With e = exp(-2 |x|), nothing overflows, and no sum cancels near the poles."""
    x = z.re
    y = torch.where(x.isinf(), torch.where(z.im.abs() < math.inf, z.im, 0.0), z.im)
    e, fall, cosine = (-2 * x.abs()).exp(), (-2 * x.abs()).expm1(), y.cos()
    below = fall * fall + 4 * e * cosine * cosine
    re = fall * (1 + e) / below
    return Parts(
        torch.where(x == 0, x, torch.where(x < 0, re, -re)), 4 * e * y.sin() * cosine / below
    )


@rule(aten.tan)
def tan(z: Parts) -> Parts:
    return _over_i(tanh(_times_i(z)))


@rule(aten.sigmoid)
def sigmoid(z: Parts) -> Parts:
    return reciprocal(z.constant(1) + exp(z.map(torch.neg)))


@rule(aten.pow.Tensor_Tensor, aten.pow.Scalar, promoted=(0, 1))
def power(z: Parts, exponent: Parts) -> Parts:
    return exp(exponent * log(z))


@rule(aten.pow.Tensor_Scalar, promoted=(0,))
def constant_power(z: Parts, exponent: Any) -> Any:
    """Torch has a formula of its own for each of these exponents."""
    match exponent:
        case 0:
            return Parts(torch.ones_like(z.re), torch.zeros_like(z.re))
        case 1:
            return z
        case 2:
            return z * z
        case 3:
            return z * z * z
        case 0.5:
            return sqrt(z)
        case -0.5:
            return rsqrt(z)
        case -1:
            return reciprocal(z)
        case -2:
            return reciprocal(z * z)
    return power(z, z.constant(exponent))
