"""Higher derivatives of the smooth activations on the CPU kernels, in every mode of autograd.

For each element, Re(conj(u) D^k P(g, saved)[h1, ..., hk]) is linear in each of its *slots* u, g,
h1, ..., hk. Here P is the activation's pullback, and the h are directions in which `saved` moves.
One op gives the gradient of that number with respect to any one slot, the open one. Its derivatives
are the same op again, with a slot filled, opened or added. So P is the op with u open and no
directions, and the activation's own derivative along u is the op with g open.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._ops.activation import definition
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._runtime.transformable import Tensors, Transformable, is_functionalized

#: The activations whose formulas the kernels can differentiate. The binding says which.
SMOOTH: set[str] = set()
_MOST_SLOTS = 4


def _on_kernels(name: str, parameter: Tensor | None, *tensors: Tensor) -> bool:
    return (
        name in SMOOTH
        and parameter is None
        and not torch.compiler.is_compiling()
        and not is_functionalized()
        and all(type(t) in (Tensor, torch.nn.Parameter) and t.is_cpu for t in tensors)
    )


def pull_back(
    grad: Tensor, saved: Tensor, name: str, constants: Sequence[float], parameter: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The differentiable pullback, which the binding calls under `create_graph=True`."""
    if _on_kernels(name, parameter, grad, saved):
        return _Derivative(name, constants)(saved, None, grad), None
    return definition.pull_back(grad, saved, name, constants, parameter)


def _with(slots: Tensors, index: int, value: Tensor | None) -> Tensors:
    """An index just past the last slot adds a direction."""
    return [*slots[:index], value, *slots[index + 1 :]]


def _open(slots: Tensors) -> int:
    return next(index for index, slot in enumerate(slots) if slot is None)


@dataclass
class _Derivative(Transformable):
    """Takes `saved` and then the slots, of which the open one is None."""

    name: str
    constants: Sequence[float]

    def forward(self, *inputs: Any) -> Tensor:
        saved, *slots = inputs
        if len(slots) > _MOST_SLOTS:
            return self._by_autograd(saved, slots)
        given = [slot for slot in slots if slot is not None]
        op = torch.ops.cplx_kernels._pullback_derivative.default
        return op(saved, given, _open(slots), self.name, self.constants)

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        slots = _with(saved[1:], _open(saved[1:]), grad)
        return self(saved[0], *_with(slots, index - 1 if index else len(slots), None))

    def push(self, saved: Tensors, tangent: Tensor, index: int) -> Tensor:
        slots = saved[1:]
        return self(saved[0], *_with(slots, index - 1 if index else len(slots), tangent))

    @torch.enable_grad()
    def _by_autograd(self, saved: Tensor, slots: Tensors) -> Tensor:
        """The op in plain torch, for orders that the kernels do not reach."""
        is_real = _open(slots) == 1 and ACTIVATIONS[self.name].real_valued
        blank = torch.zeros_like(saved.real if is_real else saved)
        leaves = [(blank if t is None else t).detach().requires_grad_() for t in (saved, *slots)]
        saved, u, g, *directions = leaves

        def gradient(vector: Tensor, along: Tensor, leaf: Tensor) -> Tensor:
            form = (vector * along.conj()).real.sum()
            return torch.autograd.grad(form, leaf, create_graph=True, materialize_grads=True)[0]

        vector, along = definition.pull_back(g, saved, self.name, self.constants, None)[0], u
        for direction in directions:
            vector, along = gradient(vector, along, saved), direction
        return gradient(vector, along, leaves[1 + _open(slots)]).detach().resolve_conj()


@dataclass
class _Activate(Transformable):
    """A smooth activation of a complex tensor."""

    name: str
    constants: Sequence[float]

    def forward(self, *inputs: Tensor) -> Tensor:
        op = torch.ops.cplx_kernels.activate.default
        return op(*inputs, None, self.name, self.constants, None, -1)

    def saves(self, inputs: Tensors, output: Tensor) -> Tensors:
        return [output] if ACTIVATIONS[self.name].saves_output else inputs

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        return _Derivative(self.name, self.constants)(*saved, None, grad)

    def push(self, saved: Tensors, tangent: Tensor, index: int) -> Tensor:
        return _Derivative(self.name, self.constants)(*saved, tangent, None)


def activate(
    z: Tensor,
    bias: Tensor | None,
    name: str,
    constants: tuple[float, ...],
    parameter: Tensor | None,
    dim: int,
) -> Tensor:
    if not _on_kernels(name, parameter, z):
        return definition.activate_along(z, bias, name, constants, parameter, dim)
    return _Activate(name, constants)(definition.activate_along(z, bias, "identity", (), None, dim))
