"""FFTs: as calls between two views, or as products with the matrix of the DFT."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._graph.lower import Parts
from cplx_kernels._graph.real.editing import joined

aten = torch.ops.aten
#: A longer transform is split into two shorter ones, since its matrix grows as the square.
_LONGEST = 512


def _between_views(op: Any) -> Callable[..., Any]:
    def call(x: Any, *arguments: Any) -> Any:
        if isinstance(x, Parts):
            pairs = torch.stack([x.re, x.im], -1).clone(memory_format=torch.contiguous_format)
            x = torch.view_as_complex(pairs)
        y = op(x, *arguments)
        return (
            Parts(*(torch.view_as_real(y).select(-1, i) for i in (0, 1))) if y.is_complex() else y
        )

    return call


#: Rules for the table of real forms.
CALLS = {op: _between_views(op) for op in (aten._fft_c2c, aten._fft_r2c, aten._fft_c2r)}


def _roots(rows: Any, columns: Any, n: Any, sign: int, like: Tensor) -> Tensor:
    """exp(sign 2 pi i j k / n). A fixed size is computed at export, and so in doubles."""
    j, k = (torch.arange(size, device=like.device) for size in (rows, columns))
    real = torch.float64 if isinstance(n, int) else like.dtype.to_real()
    angles = (j[:, None] * k % n).to(real) * (sign * 2 * math.pi) / n
    return torch.complex(angles.cos(), angles.sin()).to(like.dtype.to_complex())


def _factor(n: Any) -> int:
    """The size of the first of two shorter transforms, or 1."""
    if not isinstance(n, int) or n <= _LONGEST:
        return 1
    return next(f for f in range(math.isqrt(n), 0, -1) if n % f == 0)


def _dft(x: Tensor, sign: int, bins: Any) -> Tensor:
    """The first bins of the transform along the last axis, in Cooley and Tukey's two steps."""
    n = x.shape[-1]
    if (first := _factor(n)) == 1:
        return aten.linear(x.to(x.dtype.to_complex()), _roots(bins, n, n, sign, x))
    second = n // first
    columns = _dft(x.unflatten(-1, (first, second)).mT, sign, first)
    rows = _dft((columns * _roots(second, first, n, sign, x)).mT, sign, -(-bins // first))
    return rows.mT.flatten(-2)[..., :bins]


def _along(x: Tensor, dims: Sequence[int], sign: int) -> Tensor:
    for dim in dims:
        x = _dft(x.movedim(dim, -1), sign, x.shape[dim]).movedim(-1, dim)
    return x


def _scaled(y: Tensor, sizes: Sequence[Any], normalization: int) -> Tensor:
    """Torch's codes stand for a division by 1, by the root of the size, and by the size."""
    if not normalization:
        return y
    size = torch.full((), math.prod(sizes), dtype=y.dtype.to_real(), device=y.device)
    return y / (size.sqrt() if normalization == 1 else size)


def _c2c(x: Tensor, dims: Sequence[int], normalization: int, forward: bool) -> Tensor:
    y = _along(x, dims, -1 if forward else 1)
    return _scaled(y, [x.shape[dim] for dim in dims], normalization)


def _r2c(x: Tensor, dims: Sequence[int], normalization: int, onesided: bool) -> Tensor:
    n = x.shape[dims[-1]]
    y = _dft(x.movedim(dims[-1], -1), -1, n // 2 + 1 if onesided else n).movedim(-1, dims[-1])
    return _scaled(_along(y, dims[:-1], -1), [x.shape[dim] for dim in dims], normalization)


def _c2r(x: Tensor, dims: Sequence[int], normalization: int, n: Any) -> Tensor:
    z = _along(x, dims[:-1], 1).movedim(dims[-1], -1)[..., : n // 2 + 1]
    bins = torch.arange(z.shape[-1], device=z.device)
    # Every bin but DC and Nyquist also stands for its mirror image.
    counts = 1 + (2 * bins % n != 0).to(z.dtype.to_real())
    if _factor(n) == 1:
        y = aten.linear(joined(z, -1), joined(_roots(n, z.shape[-1], n, -1, z) * counts, -1))
    else:
        y = _dft(aten.constant_pad_nd(z * counts, (0, n - z.shape[-1])), 1, n).real
    sizes = [*(x.shape[dim] for dim in dims[:-1]), n]
    return _scaled(y.movedim(-1, dims[-1]), sizes, normalization)


#: Decompositions, for `fft="matmul"`.
PRODUCTS: dict[Any, Callable[..., Tensor]] = {
    aten._fft_c2c.default: _c2c,
    aten._fft_r2c.default: _r2c,
    aten._fft_c2r.default: _c2r,
}
