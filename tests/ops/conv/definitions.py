"""Torch's own convolutions in complex128, and operands to compare ours with them on."""

import math

import torch
import torch.nn.functional as F

import cplx_kernels as ck
from cplx_kernels._ops.activation.fusion import apply_plainly
from tests.oracle import assert_matches, randn

LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def name_of(weight, transposed):
    return f"conv{'_transpose' * transposed}{weight.dim() - 2}d"


def exact(x, weight, bias=None, activation=None, transposed=False, **options):
    operands = [None if t is None else t.cdouble() for t in (x, weight, bias)]
    z = getattr(F, name_of(weight, transposed))(*operands, **options)
    return apply_plainly(z, activation, 1 - weight.dim())


def ours(x, weight, bias=None, activation=None, transposed=False, **options):
    return getattr(ck, name_of(weight, transposed))(
        x, weight, bias, activation=activation, **options
    )


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def operands(
    shape, outputs, kernel, device="cpu", groups=1, transposed=False, real=None, last=False
):
    """x, weight and bias, scaled so that the pre-activation is at most of size 0.5."""
    x = randn(*shape, device=device, real=real == "x")
    rows, columns = (shape[1], outputs) if transposed else (outputs, shape[1])
    weight = randn(rows, columns // groups, *kernel, device=device, real=real == "weight")
    weight *= 0.4 / math.sqrt(max(1, shape[1] // groups * math.prod(kernel)))
    tensors = channels_last(x) if last else x, weight, 0.2 * randn(outputs, device=device)
    return [t.requires_grad_() for t in tensors]


def check(x, weight, bias, activation=None, limit=2e-6, precision="highest", **options):
    assert_matches(
        lambda *a: ours(*a, precision=precision, **options),
        lambda *a: exact(*a, **options),
        *(x, weight, bias, activation),
        limit=limit,
    )
