"""Small problems that take the same compiled kernels as a given one, and torch's answers to them.

The answers are computed on the CPU in complex128, and torch's random state is left alone.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._runtime.backends import CALLBACKS
from cplx_kernels.gpu.devices import device_at
from cplx_kernels.gpu.plan import Plan, Planner, make_plan
from cplx_kernels.gpu.problem import Product, described_product
from cplx_kernels.gpu.replay import Replay
from cplx_kernels.gpu.rounds import plan_route
from cplx_kernels.gpu.routes import Route
from cplx_kernels.gpu.views import View, describe

#: How far an output's parts may be off, where its size is about 0.4.
_SLACK = {"fp32": 2e-6, "3xtf32": 2e-6, "3xfp16": 2e-6, "tf32": 1e-3, "fp16": 1e-3, "bf16": 6e-3}
#: More than any pipeline holds at once, and no multiple of a block.
_TERMS = 333


def replay_once(planner: Planner, tensors: Any, *options: Any) -> None:
    """With no check and no fallback, on the current device."""
    index = tensors[0].get_device()
    device = device_at(index)
    Replay(make_plan(planner, device.chip, *describe(tensors), *options), device)(tensors, index)


def _source() -> Callable[..., Any]:
    generator = torch.Generator().manual_seed(0)

    def random(like: View | None, *shape: int, scale: float = 1.0) -> Tensor | None:
        if like is None:
            return None
        return scale * torch.randn(shape, dtype=like.dtype, device="cpu", generator=generator)

    return random


def _blank(like: View | None, shape: tuple[int, ...], where: torch.device) -> Any:
    return like and torch.full(shape, torch.nan, dtype=like.dtype, device=where)


def _wide(tensor: Tensor, conjugate: bool = False) -> Tensor:
    wide = tensor.to("cpu", torch.complex128)
    return wide.conj_physical() if conjugate else wide


def _agrees(got: Tensor, function: Callable[[Tensor], Tensor], z: Tensor, slack: float) -> bool:
    """Whether `got` is what the function gives near z. It may have a step, or be steep."""
    want = function(z)
    moves = [
        (function(z + slack * step) - want).abs() for step in (1 + 1j, 1 - 1j, 1j - 1, -1 - 1j)
    ]
    allowed = 2 * torch.stack(moves).amax(0) + 4e-6 * want.abs() + 1e-6
    return bool(((_wide(got) - want).abs() <= allowed).all())


def product(like: Product, route: Route, where: torch.device) -> bool:
    """Two tiles each way, of which the second is nearly empty."""
    random, out, form = _source(), like.out, like.form
    m, n = route.tile.rows // form.x_rows + 3, route.tile.columns // form.w_rows + 3
    x = random(like.x.values, m, _TERMS)
    w = random(like.w.values, n, _TERMS, scale=0.4 / _TERMS**0.5)
    # Too wide a row for fp16, so that the first tiles are redone and the last ones are not.
    x[0, 0], w[:, 0] = 1e14, 0
    x, w = (v.mT.contiguous().mT if s.transposed else v for v, s in ((x, like.x), (w, like.w)))
    bias, parameter = random(out.bias, n, scale=0.1), random(out.parameter, n, scale=0.3)
    constants = (0.7, 0.4)[: len(out.constants)]
    y, z = _blank(out.y, (m, n), where), _blank(out.z, (m, n), where)

    def planner(plan: Plan, *views: Any) -> None:
        options = out.activation, constants, like.x.conjugate, like.w.conjugate
        plan_route(plan, described_product(*views, *options), route)  # type: ignore[call-arg]

    inputs = [None if given is None else given.to(where) for given in (x, w, bias, parameter)]
    replay_once(planner, (*inputs, y, z))
    exact = _wide(x, like.x.conjugate) @ _wide(w, like.w.conjugate).mT
    exact += 0 if bias is None else bias
    slack = _SLACK[route.scheme]
    return _agrees(
        y, lambda v: CALLBACKS["activate"](v, out.activation, constants, parameter), exact, slack
    ) and (z is None or _agrees(z, torch.clone, exact, slack))


def modewise(
    planner: Planner,
    like: tuple[View, View, View],
    terms: int,
    conj_a: bool,
    conj_b: bool,
    where: torch.device,
) -> bool:
    random = _source()
    a, b = random(like[0], 9, terms, 5, 7), random(like[1], terms, 5, 5, 7, scale=0.4 / terms**0.5)
    out = _blank(like[2], (9, 5, 5, 7), where)
    replay_once(planner, (a.to(where), b.to(where), out), conj_a, conj_b)
    exact = (_wide(a, conj_a)[:, :, None] * _wide(b, conj_b)).sum(1)
    return _agrees(out, torch.clone if out.is_complex() else torch.real, exact, _SLACK["fp32"])
