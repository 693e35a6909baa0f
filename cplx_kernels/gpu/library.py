"""The library route: torch's product, which is cuBLAS's, and then our bias and activation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cplx_kernels.gpu.elementwise import activate


def would_round(precision: str) -> bool:
    """Whether torch's setting, which all threads share, allows TF32 where the caller does not."""
    return precision == "highest" and torch.backends.cuda.matmul.fp32_precision == "tf32"


def _conjugate(operand: Tensor, wanted: bool) -> Tensor:
    if not wanted:
        return operand
    # Under a Python dispatch mode, the key that honours a lazy conjugate is switched off.
    off = torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Conjugate)
    return operand.conj_physical() if off else operand.conj()


def _multiply(x: Tensor, w: Tensor, out: Tensor) -> None:
    """out = x @ w.mT, for a contiguous `out`. Autocast leaves a product with `out=` alone."""
    if not x.is_complex():
        # Half the work of casting x: one real product gives both parts, side by side.
        w = torch.view_as_real(w.mT.resolve_conj().contiguous()).flatten(-2).mT
        out = torch.view_as_real(out).flatten(-2)
    (torch.mm if x.dim() == 2 else torch.bmm)(x, w.mT, out=out)


def product(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    parameter: Tensor | None,
    y: Tensor,
    z: Tensor | None,
    activation: str,
    constants: Sequence[float],
    conj_x: bool,
    conj_w: bool,
    precision: str,
) -> bool:
    """As `dense.product`. Returns False if the activation's kernel cannot be used either."""
    x, w = _conjugate(x, conj_x), _conjugate(w, conj_w)
    if would_round(precision):
        sums = (x.to(torch.complex128) @ w.to(torch.complex128).mT).to(torch.complex64)
    elif w.is_complex():
        in_place = y.is_complex() and y.is_contiguous()
        sums = y if in_place else y.new_empty(y.shape, dtype=w.dtype)
        _multiply(x, w, sums)
    else:
        sums = x.new_empty(y.mT.shape).mT
        _multiply(w, x, sums.mT)
    if sums is y and activation == "identity" and bias is None and z is None:
        return True
    return activate(sums, bias, parameter, y, z, activation, constants)
