"""Each activation and its pullback in plain torch, differentiable to any order.

A pullback takes the incoming gradient g and what the forward pass saved (the output y, or the
pre-activation z) and returns dL/dRe z + i dL/dIm z, which is torch's convention.
Given tensors as coefficients, it also returns each element's share of the parameter's gradient.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

aten = torch.ops.aten
Coefficient = float | Tensor


def _pairs(z: Tensor) -> Tensor:
    return torch.view_as_real(z.resolve_conj())


def _from_pairs(pairs: Tensor) -> Tensor:
    return torch.view_as_complex(pairs if pairs.stride(-1) == 1 else pairs.contiguous())


def split(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Lift a real function, or its pullback, to act on both parts of its complex arguments."""

    def lifted(*arguments: Tensor | float) -> Tensor:
        parts = [_pairs(a) if isinstance(a, Tensor) else a for a in arguments]
        return _from_pairs(function(*parts))

    return lifted


def _direction(z: Tensor) -> Tensor:
    """z / |z|, and 0 at 0. Rescaled first, since 1 / |z| and |z| itself can overflow."""
    r = z.detach().abs()
    scale = torch.where(r < 2.0**-40, 2.0**80, torch.where(r > 2.0**40, 2.0**-80, 1.0))
    scaled = torch.where(r == 0, 1, z * scale)
    return torch.where(r == 0, 0, _from_pairs(_pairs(scaled) / scaled.abs().unsqueeze(-1)))


def identity(z: Tensor) -> Tensor:
    return z


def tanh_pullback(g: Tensor, y: Tensor) -> Tensor:
    return g * (1 - y * y).conj_physical()


relu = split(torch.relu)
relu_pullback = split(lambda g, y: aten.threshold_backward(g, y, 0))
leaky_relu = split(F.leaky_relu)
leaky_relu_pullback = split(lambda g, z, slope: aten.leaky_relu_backward(g, z, slope, False))
gelu = split(F.gelu)
gelu_pullback = split(aten.gelu_backward)
silu = split(F.silu)


@split
def silu_pullback(g: Tensor, z: Tensor) -> Tensor:
    share = z.sigmoid()  # Torch's own pullback has no derivative.
    return g * share * (1 + z * (-z).sigmoid())


split_tanh = split(torch.tanh)
split_tanh_pullback = split(aten.tanh_backward)
split_sigmoid = split(torch.sigmoid)
split_sigmoid_pullback = split(aten.sigmoid_backward)
softshrink = split(F.softshrink)
softshrink_pullback = split(lambda g, y, lambd: torch.where(y == 0, 0, g))


def prelu(z: Tensor, slope_re: Tensor, slope_im: Tensor) -> Tensor:
    x = _pairs(z)
    return _from_pairs(torch.where(x > 0, x, torch.stack([slope_re, slope_im], -1) * x))


def prelu_pullback(
    g: Tensor, z: Tensor, slope_re: Tensor, slope_im: Tensor
) -> tuple[Tensor, Tensor]:
    g, x, slopes = _pairs(g), _pairs(z), torch.stack([slope_re, slope_im], -1)
    return _from_pairs(torch.where(x > 0, g, slopes * g)), _from_pairs(torch.where(x > 0, 0, g * x))


def abs2(z: Tensor) -> Tensor:
    return z.real * z.real + z.imag * z.imag


def abs2_pullback(g: Tensor, z: Tensor) -> Tensor:
    return 2 * g * z


def abs_pullback(g: Tensor, z: Tensor) -> Tensor:
    return g * torch.sgn(z)


def real(z: Tensor) -> Tensor:
    return z.real.clone()


def _modrelu_is_off(r: Tensor, b: Tensor) -> Tensor:
    return (r + b <= 0) | (r == 0)


def modrelu(z: Tensor, b: Tensor) -> Tensor:
    return torch.where(_modrelu_is_off(z.detach().abs(), b), 0, z + b * _direction(z))


def modrelu_pullback(g: Tensor, z: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    r, u = z.abs(), _direction(z)
    off = _modrelu_is_off(r, b)
    turned = torch.where(off, 0, g * u.conj_physical())
    across = turned.imag * b / torch.where(off, 1, r)
    return torch.where(off, 0, g + 1j * u * across), turned.real


def zrelu(z: Tensor) -> Tensor:
    return zrelu_pullback(z, z)


def zrelu_pullback(g: Tensor, y: Tensor) -> Tensor:
    return torch.where(torch.minimum(y.real, y.imag) <= 0, 0, g)


def cardioid(z: Tensor) -> Tensor:
    return z * (0.5 + 0.5 * _direction(z).real)


def cardioid_pullback(g: Tensor, z: Tensor) -> Tensor:
    u = _direction(z)
    return g * (0.5 + 0.5 * u.real) - 0.5j * u * ((g * u.conj_physical()).real * u.imag)


def _within_gabor_support(z: Tensor, omega: Coefficient, scale: Coefficient) -> Tensor:
    """Clamp z to a square outside which the wavelet underflows, so that nothing overflows."""
    if isinstance(omega, Tensor) or isinstance(scale, Tensor):
        w, s = (torch.as_tensor(each).detach().abs() for each in (omega, scale))
        limits = torch.where(s == 0, math.inf, (w / s + 30) / s).unsqueeze(-1)
        return _from_pairs(_pairs(z).clamp(-limits, limits))
    limit = abs(omega) / scale**2 + 30 / abs(scale) if scale else math.inf
    return _from_pairs(_pairs(z).clamp(-limit, limit)) if limit < 1e38 else z


def gabor(z: Tensor, omega: Coefficient, scale: Coefficient) -> Tensor:
    z = _within_gabor_support(z, omega, scale)
    return torch.exp(1j * z * omega - abs2(scale * z))


def gabor_pullback(
    g: Tensor, z: Tensor, omega: Coefficient, scale: Coefficient
) -> Tensor | tuple[Tensor, Tensor]:
    z = _within_gabor_support(z, omega, scale)
    turned = g * gabor(z, omega, scale).conj_physical()
    dz = -1j * turned * omega - 2 * scale**2 * turned.real * z
    if not isinstance(scale, Tensor):
        return dz
    along_omega = turned.imag * z.real - turned.real * z.imag
    return dz, torch.complex(along_omega, -2 * scale * turned.real * abs2(z))


def log_cosh(z: Tensor) -> Tensor:
    # Past |Re z| = 20, cosh z only grows by exp |Re z|. Near 0 it is 1 + 2 sinh(z / 2)^2.
    x = z.real.clamp(-20, 20)
    far = torch.log(torch.cosh(torch.complex(x, z.imag))) + (z.real - x).abs()
    is_near = z.detach().abs() < 1
    half = torch.sinh(torch.where(is_near, z, 0) * 0.5)
    w = 2 * half * half  # Torch's complex log1p is NaN for subnormal w.
    near = torch.complex(0.5 * torch.log1p(2 * w.real + abs2(w)), torch.atan2(w.imag, 1 + w.real))
    return torch.where(is_near, near, far)


def log_cosh_pullback(g: Tensor, z: Tensor) -> Tensor:
    return g * torch.tanh(z).conj_physical()


def sin_pullback(g: Tensor, z: Tensor) -> Tensor:
    return g * torch.cos(z).conj_physical()


def gaussian(z: Tensor) -> Tensor:
    return torch.exp(-abs2(z))


def gaussian_pullback(g: Tensor, z: Tensor) -> Tensor:
    return -2 * g * gaussian(z) * z


def lorentzian(z: Tensor) -> Tensor:
    return (1 + abs2(z)).reciprocal()


def lorentzian_pullback(g: Tensor, z: Tensor) -> Tensor:
    y = lorentzian(z)
    return -2 * g * y * (y * z)


def odd_rational(z: Tensor) -> Tensor:
    # |z|^2 overflows long before z / |z|^2 underflows, so large values are scaled down first.
    scale = torch.where(z.detach().abs() > 2.0**40, 2.0**-70, 1.0)
    scaled = z * scale
    return scaled * (scale * scale + abs2(scaled)).reciprocal() * scale


def odd_rational_pullback(g: Tensor, z: Tensor) -> Tensor:
    y = odd_rational(z)
    return g * lorentzian(z) - 2 * (g * y.conj_physical()).real * y
