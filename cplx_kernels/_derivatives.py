"""Higher derivatives of the smooth activations on the CPU kernels, in every mode of autograd.

For each element, Re(conj(u) D^k P(g, saved)[h1, ..., hk]) is linear in each of its *slots* u, g,
h1, ..., hk. Here P is the activation's pullback, and the h are directions in which `saved` moves.
One op gives the gradient of that number with respect to any one slot, the open one. Its derivatives
are the same op again, with a slot filled, opened or added. So P is the op with u open and no
directions, and the activation's own derivative along u is the op with g open.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cplx_kernels import _pointwise
from cplx_kernels._function import Transformable, batch_first, primals_of
from cplx_kernels._table import ACTIVATIONS

#: The activations whose formulas the kernels can differentiate. The binding says which.
SMOOTH: set[str] = set()
_MOST_SLOTS = 4

#: A name and its constants.
Formula = tuple[str, tuple[float, ...]]
#: The open one is None.
Slots = Sequence[Tensor | None]


def on_kernels(name: str, parameter: Tensor | None, *tensors: Tensor) -> bool:
    return (
        name in SMOOTH
        and parameter is None
        and not torch.compiler.is_compiling()
        and all(type(t) in (Tensor, torch.nn.Parameter) and t.is_cpu for t in tensors)
    )


def pull_back(
    grad: Tensor, saved: Tensor, name: str, constants: Sequence[float], parameter: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The differentiable pullback, which the binding calls under `create_graph=True`."""
    if on_kernels(name, parameter, grad, saved):
        return _derivative((name, tuple(constants)), saved, [None, grad]), None
    return _pointwise.pull_back(grad, saved, name, constants, parameter)


def _derivative(formula: Formula, saved: Tensor, slots: Slots) -> Tensor:
    return _Derivative.call(formula, saved, *slots)


def _with(slots: Slots, index: int, value: Tensor | None) -> Slots:
    """An index just past the last slot adds a direction."""
    return [*slots[:index], value, *slots[index + 1 :]]


def _open(slots: Slots) -> int:
    return next(index for index, slot in enumerate(slots) if slot is None)


class _Derivative(Transformable):
    @staticmethod
    def forward(formula: Formula, saved: Tensor, *slots: Tensor | None) -> Tensor:
        given = [slot for slot in slots if slot is not None]
        if len(slots) > _MOST_SLOTS:
            return _by_autograd(formula, saved, slots)
        op = torch.ops.cplx_kernels._pullback_derivative.default
        return op(saved, given, _open(slots), *formula)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.formula, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        saved, *slots = ctx.saved_tensors
        filled = _with(slots, _open(slots), grad)
        places = len(slots), *range(len(slots))  # of `saved`, and of each slot
        return None, *(
            _derivative(ctx.formula, saved, _with(filled, place, None))
            if needed and grad is not None
            else None
            for place, needed in zip(places, ctx.needs_input_grad[1:], strict=True)
        )

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Tensor:
        with primals_of(ctx) as (saved, *slots):
            first, *rest = (
                _derivative(ctx.formula, saved, _with(slots, place, tangent))
                for place, tangent in zip((len(slots), *range(len(slots))), tangents, strict=True)
                if tangent is not None
            )
            return sum(rest, first)

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], formula: Formula, *tensors: Any) -> Any:
        batches = (
            t if t is None else batch_first(t, dim, info.batch_size)
            for t, dim in zip(tensors, dims[1:], strict=True)
        )
        return _Derivative.call(formula, *batches), 0


@torch.enable_grad()
def _by_autograd(formula: Formula, saved: Tensor, slots: Slots) -> Tensor:
    """The op in plain torch, for orders that the kernels do not reach."""
    is_real = _open(slots) == 1 and ACTIVATIONS[formula[0]].real_valued
    blank = torch.zeros_like(saved.real if is_real else saved)
    leaves = [(blank if t is None else t).detach().requires_grad_() for t in (saved, *slots)]
    saved, u, g, *directions = leaves

    def gradient(vector: Tensor, along: Tensor, leaf: Tensor) -> Tensor:
        form = (vector * along.conj()).real.sum()
        return torch.autograd.grad(form, leaf, create_graph=True, materialize_grads=True)[0]

    vector, along = _pointwise.pull_back(g, saved, *formula, None)[0], u
    for direction in directions:
        vector, along = gradient(vector, along, saved), direction
    return gradient(vector, along, leaves[1 + _open(slots)]).detach().resolve_conj()


class Activate(Transformable):
    """A smooth activation of a complex tensor, for torch.func and forward mode."""

    @staticmethod
    def forward(formula: Formula, z: Tensor) -> Tensor:
        return torch.ops.cplx_kernels.activate.default(z, None, *formula, None, -1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Formula, Tensor], output: Tensor) -> None:
        ctx.formula, z = inputs
        saved = output if ACTIVATIONS[ctx.formula[0]].saves_output else z
        ctx.save_for_backward(saved)
        ctx.save_for_forward(saved)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, _derivative(ctx.formula, ctx.saved_tensors[0], [None, grad])

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: Tensor) -> Tensor:
        with primals_of(ctx) as (saved,):
            return _derivative(ctx.formula, saved, [tangent, None])

    @staticmethod
    def vmap(_: Any, dims: tuple[Any, int], formula: Formula, z: Tensor) -> tuple[Tensor, int]:
        return Activate.call(formula, z), dims[1]
