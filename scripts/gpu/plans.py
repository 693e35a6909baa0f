"""The plans of a layer's training step on a given chip, and the bytes that a plan moves."""

import torch
from torch import Tensor

from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.gpu.dense import plan_product
from cplx_kernels.gpu.elementwise import plan_activate, plan_backward
from cplx_kernels.gpu.per_mode import plan_modewise
from cplx_kernels.gpu.plan import Chip, Plan, Planner, make_plan
from cplx_kernels.gpu.views import WORKSPACE, Blocks, View, describe
from scripts.gpu.offline import CHIPS


def chip_of(capability: int) -> Chip:
    return Chip(capability, CHIPS[capability][0])


def _empty(*shape: int, real: bool = False) -> Tensor:
    return torch.empty(shape, dtype=torch.float32 if real else torch.complex64, device="meta")


def _plan(capability: int, planner: Planner, tensors: tuple, *options: object) -> Plan:
    return make_plan(planner, chip_of(capability), *describe(tensors), *options)


def layer(
    capability: int,
    m: int,
    k: int,
    n: int,
    precision: str = "highest",
    activation: str = "relu",
    real_input: bool = False,
    real_weight: bool = False,
    parts: str = "y dz dx dw",
) -> dict[str, Plan]:
    """`parts` names the results; "alone" is the activation with no product before it."""
    row = ACTIVATIONS[activation]
    x, w = _empty(m, k, real=real_input), _empty(n, k, real=real_weight)
    y, bias, dz = _empty(m, n, real=row.real_valued), _empty(n), _empty(m, n)
    p = _empty(n, real=row.per_feature == 1) if row.learnable else None
    z = dz if row.pullback and not row.saves_output else None
    act = activation, row.defaults
    work = {
        "y": (plan_product, (x, w, bias, p, y, z), *act, False, False, precision),
        "alone": (plan_activate, (dz, bias, p, y, z), *act),
        "dz": (plan_backward, (y, y if z is None else z, p, dz, bias, p), *act),
    }
    for name, left, right, out in (("dx", dz, w.mT, x), ("dw", dz.mT, x.mT, w)):
        part = "identity" if out.is_complex() else "real"
        tensors = left, right, None, None, out, None
        work[name] = plan_product, tensors, part, (), False, True, precision
    names = [name for name in parts.split() if name != "dz" or row.pullback]
    return {name: _plan(capability, *work[name]) for name in names}


def per_mode(capability: int, terms: int, real_input: bool = False) -> dict[str, Plan]:
    x, w = _empty(8, terms, 64, 33, real=real_input), _empty(terms, 64, 64, 33)
    return {"y": _plan(capability, plan_modewise, (x, w, _empty(8, 64, 64, 33)), False, True)}


def bytes_moved(plan: Plan) -> int:
    """Each launch reads or writes each of its tensors once; L2 is trusted with what tiles share.

    Packing for fp16 reads its operands twice. A redo launch reads only its flags, and a product
    does not read the w that it is given packed.
    """
    total = 0
    for launch in plan.launches:
        given = launch.arguments
        views = {
            name: value.view if isinstance(value, Blocks) else value
            for name, value in given.items()
            if isinstance(value, View | Blocks)
        }
        if launch.kernel.name == "direct_product" and given["redo"]:
            views = {"redo": views["redo"]}
        elif launch.kernel.name == "direct_product" and given["packed_w"]:
            del views["w"]
        total += sum(view.nbytes for view in views.values())
        if launch.kernel.name == "pack_operands" and given["w_notes"]:
            total += sum(view.nbytes for view in views.values() if view.slot != WORKSPACE)
    return total


def excess(plan: Plan, m: int, k: int, n: int) -> float:
    """The bytes moved, over those of the three complex matrices."""
    return bytes_moved(plan) / (8 * (m * k + k * n + m * n))
