"""The fused product: forward, input gradient and weight gradient alike."""

import torch
from torch import Tensor

from cplx_kernels.gpu import direct, packed, tiles
from cplx_kernels.gpu.launch import current_chip
from cplx_kernels.gpu.problem import Operand, Output, form_of, sizes, two_constants


def product(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    parameter: Tensor | None,
    y: Tensor,
    z: Tensor | None,
    activation: str,
    constants: list[float],
    precision: str,
    conj_x: bool,
    conj_w: bool,
) -> None:
    """Write z = op(x) @ op(w).mT + bias and y = activation(z), where op may conjugate.

    x is (M, K) and w is (N, K), with `bias` and `parameter` (N,); or all have a leading axis of
    groups. They may have any strides, and one of x and w may be real. y has last stride 1, and z
    has y's strides.
    """
    left, right = Operand(x, -1.0 if conj_x else 1.0), Operand(w, -1.0 if conj_w else 1.0)
    out = Output(y, z, bias, parameter, activation, two_constants(constants))
    form = form_of(left, right, out)
    with torch.cuda.device(y.get_device()):
        plan = tiles.choose(*sizes(left, right), form, precision, activation, current_chip())
        if plan.scheme == tiles.PACKED[precision]:
            packed.run(left, right, out, form, plan)
        else:
            direct.run(left, right, out, form, plan)
