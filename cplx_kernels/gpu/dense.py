"""The fused product: forward, input gradient and weight gradient alike."""

from functools import partial
from typing import Any

from torch import Tensor

from cplx_kernels.gpu import library, probes, replay, rule
from cplx_kernels.gpu.launches import FEW_SLICES
from cplx_kernels.gpu.plan import Plan
from cplx_kernels.gpu.problem import described_product
from cplx_kernels.gpu.rounds import plan_route
from cplx_kernels.gpu.routes import LIBRARY


def plan_product(plan: Plan, *arguments: Any, with_library: bool = True) -> None:
    """Takes the arguments of `described_product`, then the precision. The library has no plan."""
    *description, precision = arguments
    problem = described_product(*description)
    route = (rule.choose if with_library else rule.own)(problem, precision, plan.chip)
    if route != LIBRARY:
        plan_route(plan, problem, route)
        most = max(launch.arguments.get("slices", 1) for launch in plan.launches)
        slices = min(most, 2) if most <= FEW_SLICES else FEW_SLICES + 1
        plan.probe = partial(probes.product, problem, route._replace(slices=slices))


_plan_own = partial(plan_product, with_library=False)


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
) -> bool:
    """Write z = op(x) @ op(w).mT + bias and y = activation(z), where op may conjugate.

    x is (M, K) and w is (N, K), with `bias` and `parameter` (N,); or all have a leading axis of
    groups. They may have any strides, and one of x and w may be real. y has last stride 1, and z
    has y's strides.
    """
    tensors = x, w, bias, parameter, y, z
    options = activation, tuple(constants), conj_x, conj_w, precision
    return (
        replay.run(plan_product, tensors, options)
        or (library.would_round(precision) and replay.run(_plan_own, tensors, options))
        or library.product(*tensors, *options)
    )
