"""What our modules need so that tools treat them as they treat torch's."""

from collections.abc import Callable, Iterator
from typing import Any, Self

from torch.compiler import is_compiling
from torch.fx import Proxy
from torch.nn import Module

from cplx_kernels._ops.activation.fusion import Activation

_MODULE_GETATTR = Module.__getattr__


class HoldsActivation(Module):
    """A layer with a fused activation.

    Profilers such as torchinfo count only the modules that have no `children()`. An activation
    with no tensors only describes the layer's own function, so `children()` leaves it out.
    """

    activation: Any

    def _described(self) -> list[Module]:
        held = self._modules.get("activation")
        if isinstance(held, Activation) and not (
            held._parameters or held._buffers or held._modules
        ):
            return [held]
        return []

    def children(self) -> Iterator[Module]:
        described = self._described()
        return (child for child in super().children() if child not in described)

    def train(self, mode: bool = True) -> Self:
        for activation in self._described():
            activation.train(mode)
        return super().train(mode)

    def apply(self, fn: Callable[[Module], None]) -> Self:
        for activation in self._described():
            activation.apply(fn)
        return super().apply(fn)


def tensors_of(module: Module, *names: str) -> Any:
    """`getattr` of parameters, without the failed lookup that precedes `Module.__getattr__`."""
    held, own = module._parameters, module.__dict__
    if is_compiling() or Module.__getattr__ is not _MODULE_GETATTR:  # torch.fx replaces it
        return [getattr(module, name) for name in names]
    return [held[n] if n in held and n not in own else getattr(module, n) for n in names]


def training_of(module: Module, input: Any) -> Any:
    """`module.training`, in a form that a graph traced by torch.fx reads when it runs."""
    if not isinstance(input, Proxy):
        return module.training
    path = input.tracer.path_of_module(module)  # type: ignore[attr-defined]
    return input.tracer.create_proxy("get_attr", f"{path}.training".lstrip("."), (), {})
