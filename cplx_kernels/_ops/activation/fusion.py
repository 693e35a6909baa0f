"""What an `activation` argument means: how it is fused into an op, or run after it."""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels._ops.activation.definition import activate_along, coefficients
from cplx_kernels._ops.activation.functions import run_alone
from cplx_kernels._ops.activation.table import ACTIVATIONS, Start, row_of
from cplx_kernels._runtime.routing import route, run

#: An activation as the ops take it: name, constants, learnable parameter.
Unpacked = tuple[str, tuple[float, ...], Tensor | None]


class Formula(NamedTuple):
    """An activation without a module, as when its parameter is computed anew for each call."""

    name: str
    constants: tuple[float, ...] = ()
    parameter: Tensor | None = None


#: An activation as the public functions and the layers take it.
ActivationLike = str | Module | Formula | None

#: The module of each name. Those of `ck.nn` enter it as they are defined.
MODULES: dict[str, Any] = {}
_NAMED: dict[str, Unpacked] = {
    name: (name, row.defaults, None) for name, row in ACTIVATIONS.items() if not row.learnable
}
_IDENTITY = _NAMED["identity"]
#: Torch's modules that compute one of our activations on a complex tensor.
TORCH_NAMES: dict[type, str] = {torch.nn.Identity: "identity", torch.nn.Tanh: "tanh"}
#: Torch's modules that raise on a complex tensor, and ours that apply them to each part.
_REAL_ONLY: dict[type, str] = {
    torch.nn.ReLU: "CReLU",
    torch.nn.LeakyReLU: "LeakyReLU",
    torch.nn.GELU: "GELU",
    torch.nn.SiLU: "SiLU",
    torch.nn.Softshrink: "Softshrink",
}


class Activation(Module):
    """The base of the complex activations. Each runs on its own, or fused into a layer.

    On its own it takes a tensor of any shape and layout, and returns one of the same. A real tensor
    counts as lying on the real axis. A subclass with a `forward` of its own can be given to a layer
    as well, and then runs after the layer's kernel instead of inside it.

    Examples:
        >>> class Square(ck.nn.Activation):
        ...     def forward(self, z):
        ...         return z * z
        >>> ck.linear(torch.tensor([1 + 1j]), torch.tensor([[2.0]]), activation=Square())
        tensor([0.+8.j])
    """

    name = ""
    #: The axis of the features, for an activation whose parameter has a value for each.
    dim: int | None = None
    inplace = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.name in ACTIVATIONS:
            MODULES.setdefault(cls.name, cls)

    def _unpack(self) -> Unpacked:
        return self.name, (), None

    def forward(self, z: Tensor) -> Tensor:
        if self.name not in ACTIVATIONS:
            raise NotImplementedError(f"{type(self).__name__} must define forward(self, z)")
        return run_alone(z, *self._unpack(), -1 if self.dim is None else self.dim, self.inplace)


def to_fuse(activation: ActivationLike, even_if_wrapped: bool = False) -> Unpacked | None:
    """What the ops take for an `activation` argument, or None if it must run after them."""
    if activation is None:
        return _IDENTITY
    kind: Any = type(activation)
    if isinstance(activation, Activation):
        own = activation.__dict__  # A module's attributes are slow to read one by one.
        # Tools that load or compute a parameter do so around the module's call.
        wrapped = "forward" in own or (own["_forward_pre_hooks"] and own["_parameters"])
        if kind.forward is not Activation.forward or (wrapped and not even_if_wrapped):
            return None
        unpacked = activation._unpack()
        return unpacked if unpacked[0] in ACTIVATIONS else None
    if isinstance(activation, str):
        if activation in _NAMED:
            return _NAMED[activation]
        row_of(activation)
        raise ValueError(
            f"activation {activation!r} has a learnable parameter, so it needs a module to hold "
            f"it: pass ck.nn.{MODULES[activation].__name__}(...)"
        )
    if isinstance(activation, Formula):
        # As a plain tuple: torch 2.11 cannot compile the sum of a tuple and a named one.
        return activation.name, activation.constants, activation.parameter
    if kind in _REAL_ONLY:
        raise TypeError(
            f"torch.nn.{kind.__name__} does not take complex tensors; ck.nn.{_REAL_ONLY[kind]} "
            "applies it to each part"
        )
    if not isinstance(activation, Module):
        raise TypeError(
            f"activation must be None, a name or a module, but got {kind.__name__}; apply other "
            "functions to the result"
        )
    return _NAMED[TORCH_NAMES[kind]] if kind in TORCH_NAMES else None


def fusable(activation: ActivationLike) -> Unpacked | None:
    """The formula of an `activation` argument, or None if it is not one of ours."""
    return to_fuse(activation, even_if_wrapped=True)


def unpack(activation: ActivationLike) -> Unpacked:
    """As `fusable`, for callers that must know the formula."""
    unpacked = fusable(activation)
    if unpacked is None:
        raise TypeError(
            "activation must be None, a name, or an activation module of ck.nn with its forward "
            f"unchanged, but got {type(activation).__name__}"
        )
    return unpacked


def call_after(activation: Any, z: Tensor, dim: int) -> Tensor:
    """Call a module on a layer's result, whose features are along `dim`."""
    if not isinstance(activation, Activation) or type(activation).dim is None:
        return activation(z)
    if isinstance(z, Tensor) and z.dim() == 1:  # A single sample has no axis 1.
        return call_after(activation, z[None], -1)[0]
    own = cast(int, activation.dim)
    return activation(z.movedim(dim, own)).movedim(own, dim)


def run_fused(
    op: str, operands: tuple[Any, ...], activation: ActivationLike, *options: Any, dim: int = -1
) -> Tensor:
    """Run op(*operands, name, constants, parameter, *options), whose features are along `dim`."""
    unpacked = to_fuse(activation)
    if unpacked is None:
        return call_after(activation, run(op, *operands, *_IDENTITY, *options), dim)
    return route(op, operands + unpacked + options)


def apply_plainly(z: Tensor, activation: ActivationLike | Unpacked, dim: int = -1) -> Tensor:
    """The activation of a layer's result in plain torch, for the reference path."""
    if not isinstance(activation, tuple):
        unpacked = to_fuse(activation)
        if unpacked is None:
            return call_after(activation, z, dim)
        activation = unpacked
    return activate_along(z, None, *activation, dim)


def start_of(activation: Unpacked, is_complex: bool) -> Start:
    """Where the pre-activations of a complex or a real layer should start."""
    row = ACTIVATIONS[activation[0]]
    start = row.start if is_complex else row.real_start or row.start
    return start(*coefficients(*activation[1:])) if callable(start) else start
