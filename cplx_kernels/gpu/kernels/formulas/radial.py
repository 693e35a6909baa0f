"""Activations of the modulus r and the direction u = z / r. A real-valued one has only g[0]."""

import triton
import triton.language as tl


@triton.jit
def _polar(z: tl.tuple) -> tl.tuple:
    """u (0 at 0), then r times a power of two that keeps the squares in range, and that power."""
    size = tl.maximum(tl.abs(z[0]), tl.abs(z[1]))
    scale = tl.where(size > 2.0**40, 2.0**-80, tl.where(size < 2.0**-40, 2.0**100, 1.0))
    re, im = z[0] * scale, z[1] * scale
    length = tl.sqrt(re * re + im * im)
    inverse = 1 / tl.where(length == 0, 1.0, length)
    return re * inverse, im * inverse, length, scale


@triton.jit
def _rational(z: tl.tuple) -> tl.tuple:
    """z / (1 + r^2) and 1 / (1 + r^2), also where r^2 would overflow."""
    scale = tl.where(tl.maximum(tl.abs(z[0]), tl.abs(z[1])) > 2.0**40, 2.0**-80, 1.0)
    re, im = z[0] * scale, z[1] * scale
    inverse = 1 / (scale * scale + re * re + im * im)
    return re * inverse * scale, im * inverse * scale, inverse * scale * scale


@triton.jit
def abs(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    _, _, length, scale = _polar(z)
    return length / scale, z[1]


@triton.jit
def abs_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    u_re, u_im, _, _ = _polar(z)
    return g[0] * u_re, g[0] * u_im


@triton.jit
def abs2(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return z[0] * z[0] + z[1] * z[1], z[1]


@triton.jit
def abs2_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    return z[0] * g[0] * 2, z[1] * g[0] * 2


@triton.jit
def gaussian(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return tl.exp(-abs2(z, c)[0]), z[1]


@triton.jit
def gaussian_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    bell = gaussian(z, c)[0]
    return z[0] * bell * -2 * g[0], z[1] * bell * -2 * g[0]


@triton.jit
def lorentzian(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return _rational(z)[2], z[1]


@triton.jit
def lorentzian_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    re, im, even = _rational(z)
    return re * -2 * (even * g[0]), im * -2 * (even * g[0])


@triton.jit
def odd_rational(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    return _rational(z)[:2]


@triton.jit
def odd_rational_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    re, im, even = _rational(z)
    along = 2 * (g[0] * re + g[1] * im)
    return even * g[0] - along * re, even * g[1] - along * im


@triton.jit
def modrelu(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    """z + b u, which stays finite where r does not."""
    u_re, u_im, length, scale = _polar(z)
    off = length / scale + c[0] <= 0
    return tl.where(off, 0.0, z[0] + u_re * c[0]), tl.where(off, 0.0, z[1] + u_im * c[0])


@triton.jit
def modrelu_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    """g's part around the circle gains b / r. That may overflow alone, so r divides last."""
    u_re, u_im, length, scale = _polar(z)
    off = (length / scale + c[0] <= 0) | (length == 0)
    length = tl.where(off, 1.0, length)
    around = (g[1] * u_re - g[0] * u_im) * c[0]
    return (
        tl.where(off, 0.0, g[0] - around * u_im / length * scale),
        tl.where(off, 0.0, g[1] + around * u_re / length * scale),
        tl.where(off, 0.0, g[0] * u_re + g[1] * u_im),
    )


@triton.jit
def _cardioid_gain(u_re: tl.tensor, u_im: tl.tensor) -> tl.tensor:
    """(1 + cos arg z) / 2, without cancellation beside the negative axis."""
    far = 1 + tl.abs(u_re)
    return 0.5 * tl.where(u_re < 0, u_im * u_im / far, far)


@triton.jit
def cardioid(z: tl.tuple, c: tl.tuple) -> tl.tuple:
    u_re, u_im, _, _ = _polar(z)
    gain = _cardioid_gain(u_re, u_im)
    return z[0] * gain, z[1] * gain


@triton.jit
def cardioid_backward(z: tl.tuple, g: tl.tuple, c: tl.tuple) -> tl.tuple:
    u_re, u_im, _, _ = _polar(z)
    gain, turn = _cardioid_gain(u_re, u_im), 0.5 * (g[0] * u_re + g[1] * u_im) * u_im
    return gain * g[0] + turn * u_im, gain * g[1] - turn * u_re
