"""Small problems that take the same compiled kernels as a given one, and torch's answers to them.

The answers are computed on the CPU in complex128, and torch's random state is left alone.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._runtime.backends import CALLBACKS
from cplx_kernels._runtime.trust import error_of, widened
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
#: The limit on an activation's or a norm's relative error. Some amplify that of their input.
_LIMIT = 1e-4
#: Constants for which no activation is steep.
_MILD = 0.7, 0.4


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
    constants = _MILD[: len(out.constants)]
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
        y, lambda v: _activated(v, out.activation, constants, parameter), exact, slack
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


def _gives(
    planner: Planner,
    tensors: tuple[Tensor | None, ...],
    options: tuple[Any, ...],
    results: dict[int, Tensor | None],
    where: torch.device,
) -> bool:
    """Whether a planner writes these results over the tensors with their indices."""
    placed: list[Any] = [tensor if tensor is None else tensor.to(where) for tensor in tensors]
    pairs = [(placed[i].fill_(torch.nan), results[i]) for i in results if placed[i] is not None]
    replay_once(planner, placed, *options)
    return error_of(*zip(*pairs, strict=True)) <= _LIMIT


def _activated(z: Tensor, activation: str, constants: Any, parameter: Tensor | None) -> Tensor:
    return CALLBACKS["activate"](z, activation, constants, parameter)


def _matrices(rows: int, columns: int, dense_rows: bool) -> tuple[Callable[..., Any], ...]:
    """Sources of two matrices, and of a value for each of their columns."""
    random = _source()

    def matrices(like: View | None) -> Tensor | None:
        values = random(like, 2, rows, columns, scale=0.4)
        return values.mT.contiguous().mT if like and dense_rows else values

    return matrices, lambda like: random(like, 2, columns, scale=0.3)


def _row(vector: Tensor | None) -> Any:
    return vector if vector is None else widened(vector)[:, None].requires_grad_()


def activate(planner: Planner, shape: Any, like: tuple[Any, ...], where: torch.device) -> bool:
    """`like` has the planner's arguments, and `shape` those of `_matrices`."""
    (matrices, vectors), (*views, activation, constants) = _matrices(*shape), like
    sources = matrices, vectors, vectors, matrices, matrices
    tensors = x, bias, parameter, *_ = tuple(f(v) for f, v in zip(sources, views, strict=True))
    options = activation, _MILD[: len(constants)]
    z = _wide(x) + (0 if bias is None else _row(bias))
    return _gives(
        planner, tensors, options, {3: _activated(z, *options, _row(parameter)), 4: z}, where
    )


def activation_backward(
    planner: Planner, shape: Any, like: tuple[Any, ...], where: torch.device
) -> bool:
    (matrices, vectors), (*views, activation, constants) = _matrices(*shape), like
    sources = matrices, matrices, vectors, matrices, vectors, vectors
    grad, saved, parameter, *results = (f(v) for f, v in zip(sources, views, strict=True))
    options, row = (activation, _MILD[: len(constants)]), CALLBACKS["activation_row"](activation)
    z, learnt = _wide(results[0] if row.saves_output else saved).requires_grad_(), _row(parameter)
    y = _activated(z, *options, learnt)
    y.backward(widened(grad))
    if row.saves_output:
        saved.copy_(y.detach())
    dz: Any = z.grad
    exact = {3: dz, 4: dz.sum(1), 5: None if learnt is None else learnt.grad[:, 0]}
    return _gives(planner, (grad, saved, parameter, *results), options, exact, where)


def norm(
    planner: Planner,
    small: tuple[tuple[int, ...], bool],
    like: Any,
    more: tuple[View | None, ...],
    measure: bool | None,
    where: torch.device,
) -> bool:
    """`small` is x's shape, and whether its channels are last. `more` has the planner's tensors
    between x and the moments. For the backward pass, `measure` is None."""
    shape, last = small
    random, channels, groups = _source(), shape[1], min(like.groups, 2)

    def image(view: View | None) -> Any:
        values = random(view, *shape)
        return values.movedim(1, -1).contiguous().movedim(-1, 1) if view and last else values

    x = image(like.x)
    x += 0.5j * x.real + 0.3
    learnt = (
        random(like.weight, channels, 2, 2, scale=0.2),
        random(like.bias, channels, scale=0.1),
        random(like.parameter, channels, scale=0.3),
    )
    weight, bias, parameter = map(widened, learnt)
    options = like.activation, _MILD[: len(like.constants)], groups, like.kind, 1e-5
    given = weight, bias, *options[:2], parameter, *options[2:]
    y, moments = CALLBACKS["normalize"](widened(x), None, *given)
    if measure is not None:
        tensors: Any = x, image(more[0]), moments.clone(), *learnt
        results = {1: y, 2: moments} if measure else {1: y}
        return _gives(planner, tensors, (*options, measure), results, where)
    grad, averages = image(more[0]), random(more[1], *moments.shape, scale=0.1)
    exact = CALLBACKS["norm_pull_back"](widened(x), moments, *given, widened(grad), averages)
    sums = random(more[3], channels, 2, 2), random(more[4], channels), random(more[5], channels)
    tensors = x, grad, averages, image(more[2]), *sums, moments, *learnt
    return _gives(planner, tensors, options, dict(enumerate(exact, 3)), where)


def recurrence(
    planner: Planner,
    shape: tuple[int, int],
    initial: View | None,
    h: View,
    reverse: bool,
    where: torch.device,
) -> bool:
    """`shape` has the steps and the channels."""
    random = _source()
    a, x, states = (random(h, 2, *shape, scale=0.7) for _ in range(3))
    tensors = a, x, random(initial, 2, 1, shape[1]), states
    right = CALLBACKS["recurrence"](*map(widened, tensors[:3]), reverse)
    return _gives(planner, tensors, (reverse,), {3: right}, where)
