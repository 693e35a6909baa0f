"""A complex tensor as two real ones, and the four operations on them."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

#: Torch multiplies by the imaginary 0 of a real operand, and a sum's second term by 1 + 0j. That
#: decides the sign of a 0, and so the side of a branch cut. An exact lowering does the same.
EXACT = ContextVar("exact", default=True)


@dataclass(eq=False)
class Parts:
    """The parts have the same shape and type, and any strides."""

    re: Tensor
    im: Tensor

    def map(self, function: Callable[..., Tensor], *arguments: Any, **options: Any) -> "Parts":
        """The same real function of each part."""
        return Parts(*(function(part, *arguments, **options) for part in (self.re, self.im)))

    def conj(self) -> "Parts":
        return Parts(self.re, -self.im)

    def __add__(self, other: "Parts") -> "Parts":
        return Parts(self.re + other.re, self.im + other.im)

    def __sub__(self, other: "Parts") -> "Parts":
        return Parts(self.re - other.re, self.im - other.im)

    def __mul__(self, other: "Parts") -> "Parts":
        if isinstance(other, Real):
            return self.map(torch.mul, other.re)
        if isinstance(self, Real):
            return other.map(torch.mul, self.re)
        a, b, c, d = self.re, self.im, other.re, other.im
        return Parts(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: "Parts") -> "Parts":
        """Smith's method, as in torch. It squares nothing, so nothing overflows on the way."""
        if isinstance(other, Real):
            return self.map(torch.div, other.re)
        a, b, c, d = self.re, self.im, other.re, other.im
        wide = c.abs() >= d.abs()
        large, small = torch.where(wide, c, d), torch.where(wide, d, c)
        ratio = small / large
        scale = (large + small * ratio).reciprocal()
        re = torch.where(wide, a + b * ratio, a * ratio + b) * scale
        im = torch.where(wide, b - a * ratio, b * ratio - a) * scale
        by_zero = (c == 0) & (d == 0)
        return where(by_zero, self.map(torch.mul, torch.inf), Parts(re, im))

    def constant(self, value: complex) -> "Parts":
        """A number, with this type and device."""
        return Parts(*(self.re.new_full((), part) for part in (value.real, value.imag)))


class Real(Parts):
    """A real operand of a lowering that is not exact. Products leave out its imaginary 0."""


def where(condition: Tensor, a: Parts, b: Parts) -> Parts:
    return Parts(torch.where(condition, a.re, b.re), torch.where(condition, a.im, b.im))
