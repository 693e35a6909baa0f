"""The fused product: forward, input gradient and weight gradient alike."""

from functools import partial
from typing import Any

from torch import Tensor

from cplx_kernels.gpu import library, probes, replay, rule
from cplx_kernels.gpu.plan import Plan
from cplx_kernels.gpu.problem import described_product
from cplx_kernels.gpu.rounds import plan_route
from cplx_kernels.gpu.routes import LIBRARY


def plan_product(plan: Plan, *arguments: Any) -> None:
    """Takes the arguments of `described_product`, then the precision. The library has no plan."""
    *description, precision = arguments
    problem = described_product(*description)
    route = rule.choose(problem, precision, plan.chip)
    if route != LIBRARY:
        plan_route(plan, problem, route)
        split = any(launch.kernel.name == "sum_slices" for launch in plan.launches)
        plan.probe = partial(probes.product, problem, route._replace(slices=1 + split))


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
    return replay.run(plan_product, tensors, options) or library.product(*tensors, *options)
