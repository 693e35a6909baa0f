"""Real forms of arithmetic, comparisons and reductions."""

from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from cplx_kernels._graph.lower.parts import EXACT, Parts, where
from cplx_kernels._graph.lower.table import rule

aten = torch.ops.aten


@rule(aten.add, promoted=(0, 1))
def add(a: Parts, b: Parts, alpha: Any = 1) -> Parts:
    if alpha in (1, -1) and not EXACT.get():
        return a + b if alpha == 1 else a - b
    return a + b * b.constant(alpha)


@rule(aten.sub, promoted=(0, 1))
def sub(a: Parts, b: Parts, alpha: Any = 1) -> Parts:
    return add(a, b, -complex(alpha))


@rule(aten.rsub, promoted=(0, 1))
def rsub(a: Parts, b: Parts, alpha: Any = 1) -> Parts:
    return sub(b, a, alpha)


@rule(aten.neg)
def neg(z: Parts) -> Parts:
    # Torch's vector loop on a CPU subtracts from 0, so that -(4 + 0j) lies above the branch cut.
    return z.map(torch.rsub, 0.0) if z.re.device.type == "cpu" else z.map(torch.neg)


rule(aten.mul, promoted=(0, 1))(Parts.__mul__)
rule(aten.div.Tensor, aten.div.Scalar, promoted=(0, 1))(Parts.__truediv__)
rule(aten._conj, aten._conj_physical, aten.conj_physical, promoted=(0,))(Parts.conj)
rule(aten.where.self, promoted=(1, 2))(where)


@rule(aten.reciprocal)
def reciprocal(z: Parts) -> Parts:
    return z.constant(1) / z


@rule(aten.addcmul, promoted=(0, 1, 2))
def addcmul(z: Parts, a: Parts, b: Parts, value: Any = 1) -> Parts:
    return z + a.constant(value) * a * b


@rule(aten.addcdiv, promoted=(0, 1, 2))
def addcdiv(z: Parts, a: Parts, b: Parts, value: Any = 1) -> Parts:
    return z + a.constant(value) * a / b


@rule(aten.masked_fill, promoted=(2,))
def masked_fill(z: Parts, mask: Tensor, value: Parts) -> Parts:
    return where(mask, value, z)


@rule(aten.complex)
def complex_(re: Tensor, im: Tensor) -> Parts:
    return Parts(re, im)


@rule(aten.polar)
def polar(modulus: Tensor, angle: Tensor) -> Parts:
    return Parts(modulus * angle.cos(), modulus * angle.sin())


@rule(aten.abs)
def modulus(z: Parts) -> Tensor:
    return torch.hypot(z.re, z.im)


@rule(aten.angle)
def angle(z: Parts) -> Tensor:
    return torch.atan2(z.im, z.re)


@rule(aten.sgn)
def sgn(z: Parts) -> Parts:
    r = modulus(z)
    return z.map(lambda part: torch.where(r == 0, 0.0, part / r))


@rule(aten.eq, promoted=(0, 1))
def eq(a: Parts, b: Parts) -> Tensor:
    return (a.re == b.re) & (a.im == b.im)


@rule(aten.ne, promoted=(0, 1))
def ne(a: Parts, b: Parts) -> Tensor:
    return ~eq(a, b)


@rule(aten.isnan)
def isnan(z: Parts) -> Tensor:
    return z.re.isnan() | z.im.isnan()


@rule(aten.isinf)
def isinf(z: Parts) -> Tensor:
    return z.re.isinf() | z.im.isinf()


def _linear_reduction(op: Any) -> None:
    @rule(op, promoted=(0,))
    def reduce(z: Parts, *arguments: Any, dtype: torch.dtype | None = None, **options: Any) -> Any:
        if dtype is not None and not dtype.is_complex:
            return NotImplemented
        return z.map(op, *arguments, **options)


for _op in (aten.sum.default, aten.sum.dim_IntList, aten.mean.default, aten.mean.dim):
    _linear_reduction(_op)
_linear_reduction(aten.cumsum.default)


@rule(aten.var.correction)
def var(z: Parts, *arguments: Any, **options: Any) -> Tensor:
    each = z.map(aten.var.correction, *arguments, **options)
    return each.re + each.im


@rule(aten.linalg_vector_norm)
def vector_norm(z: Parts, *arguments: Any, dtype: torch.dtype | None = None) -> Tensor:
    return aten.linalg_vector_norm(modulus(z), *arguments, dtype=dtype and dtype.to_real())


@rule(aten.bmm.default)
def thin_bmm(a: Parts, b: Parts) -> Any:
    """With a vector on one side no value is used twice, so it is best fused with what makes it."""
    if not any(statically_known_true(size == 1) for size in (*a.re.shape[1:], b.re.shape[2])):
        return NotImplemented
    return (a.map(torch.unsqueeze, 3) * b.map(torch.unsqueeze, 1)).map(torch.sum, 2)
