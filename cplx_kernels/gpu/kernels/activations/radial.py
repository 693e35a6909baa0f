"""Activations of the modulus r and the direction u = z / r."""

import triton
import triton.language as tl


@triton.jit
def _polar(re: tl.tensor, im: tl.tensor) -> tl.tuple:
    """u (0 at 0), then r times a power of two that keeps the squares in range, and that power."""
    size = tl.maximum(tl.abs(re), tl.abs(im))
    scale = tl.where(size > 2.0**40, 2.0**-80, tl.where(size < 2.0**-40, 2.0**100, 1.0))
    re, im = re * scale, im * scale
    length = tl.sqrt(re * re + im * im)
    inverse = 1 / tl.where(length == 0, 1.0, length)
    return re * inverse, im * inverse, length, scale


@triton.jit
def _rational(re: tl.tensor, im: tl.tensor) -> tl.tuple:
    """z / (1 + r^2) and 1 / (1 + r^2), also where r^2 would overflow."""
    scale = tl.where(tl.maximum(tl.abs(re), tl.abs(im)) > 2.0**40, 2.0**-80, 1.0)
    re, im = re * scale, im * scale
    inverse = 1 / (scale * scale + re * re + im * im)
    return re * inverse * scale, im * inverse * scale, inverse * scale * scale


@triton.jit
def _cardioid_gain(u_re: tl.tensor, u_im: tl.tensor) -> tl.tensor:
    """(1 + cos arg z) / 2, without cancellation beside the negative axis."""
    far = 1 + tl.abs(u_re)
    return 0.5 * tl.where(u_re < 0, u_im * u_im / far, far)


@triton.jit
def radial(re: tl.tensor, im: tl.tensor, b: tl.tensor, NAME: tl.constexpr) -> tl.tuple:
    if NAME == "abs2":
        re = re * re + im * im
    elif NAME == "gaussian":
        re = tl.exp(-(re * re + im * im))
    elif NAME == "lorentzian":
        _, _, re = _rational(re, im)
    elif NAME == "odd_rational":
        re, im, _ = _rational(re, im)
    else:
        u_re, u_im, length, scale = _polar(re, im)
        if NAME == "abs":
            re = length / scale
        elif NAME == "modrelu":
            # z + b u stays finite where r does not.
            off = length / scale + b <= 0
            re, im = tl.where(off, 0.0, re + u_re * b), tl.where(off, 0.0, im + u_im * b)
        else:
            tl.static_assert(NAME == "cardioid", "unknown activation")
            gain = _cardioid_gain(u_re, u_im)
            re, im = re * gain, im * gain
    return re, im


@triton.jit
def radial_backward(
    re: tl.tensor, im: tl.tensor, g_re: tl.tensor, g_im: tl.tensor, b: tl.tensor, NAME: tl.constexpr
) -> tl.tuple:
    """Gradients of z and of b, from z. A real-valued activation has only g_re."""
    d_b = tl.full(re.shape, 0, tl.float32)
    if NAME == "abs2":
        re, im = re * g_re * 2, im * g_re * 2
    elif NAME == "gaussian":
        bell = tl.exp(-(re * re + im * im))
        re, im = re * bell * -2 * g_re, im * bell * -2 * g_re
    elif NAME == "lorentzian":
        re, im, even = _rational(re, im)
        re, im = re * -2 * (even * g_re), im * -2 * (even * g_re)
    elif NAME == "odd_rational":
        re, im, even = _rational(re, im)
        along = 2 * (g_re * re + g_im * im)
        re, im = even * g_re - along * re, even * g_im - along * im
    else:
        u_re, u_im, length, scale = _polar(re, im)
        along = g_re * u_re + g_im * u_im
        if NAME == "abs":
            re, im = g_re * u_re, g_re * u_im
        elif NAME == "modrelu":
            # g's part around the circle gains b / r. That may overflow alone, so r divides last.
            off = (length / scale + b <= 0) | (length == 0)
            length = tl.where(off, 1.0, length)
            around = (g_im * u_re - g_re * u_im) * b
            re = tl.where(off, 0.0, g_re - around * u_im / length * scale)
            im = tl.where(off, 0.0, g_im + around * u_re / length * scale)
            d_b = tl.where(off, 0.0, along)
        else:
            tl.static_assert(NAME == "cardioid", "unknown activation")
            gain, turn = _cardioid_gain(u_re, u_im), 0.5 * along * u_im
            re, im = gain * g_re + turn * u_im, gain * g_im - turn * u_re
    return re, im, d_b
