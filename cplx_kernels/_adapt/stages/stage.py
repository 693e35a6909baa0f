"""What an adapter returns, and the conditions under which it may stand in for a `forward`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels._adapt.classes import original
from cplx_kernels._adapt.evidence import Methods, Unsafe, is_watched, replaced_method
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._runtime import backends, triton
from cplx_kernels._runtime.tracing import constant_when_compiled

OnCuda = Literal["never", "with kernels", "always"]


@constant_when_compiled
def _has_kernels(device: torch.device) -> bool:
    return triton.runs_on(device)


class Stage:
    """One module's computation, on our kernels. Making one has no side effect."""

    #: Whether the original's result is contiguous for any input, so that a caller may `view` it.
    contiguous = False
    #: Whether `run` takes an activation. Such a stage never writes to its input.
    fuses = False
    #: Whether the module's children are called as the original calls them, hooks and all.
    calls_children = False
    #: Whether our backward pass reads the input, which the original's leaves free to be edited.
    copies_input = False
    #: Where on CUDA it does less work than the original, as scripts/gpu/adapters.py counts it.
    on_cuda: OnCuda = "with kernels"

    def probes(self) -> Probes:
        """Small random arguments on which to compare the stage with the original."""
        raise NotImplementedError

    def gains_on(self, device: torch.device) -> bool:
        if device.type != "cuda":
            return device.type == "cpu"
        return self.on_cuda == "always" or (self.on_cuda != "never" and _has_kernels(device))

    def suits(self, x: Any) -> bool:
        """Our plain-torch paths are no faster than the originals, so those keep all else."""
        dense = isinstance(x, Tensor) and x.layout == torch.strided and not x.is_nested
        return dense and (x.is_cpu or self.gains_on(x.device)) and self.takes(x)

    def takes(self, x: Tensor) -> bool:
        return x.dtype == torch.complex64

    def features(self, x: Tensor) -> int:
        """The axis along which a fused activation's parameter runs."""
        return 1

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Any:
        """The result. A subclass may add the further arguments of the original `forward`."""
        raise NotImplementedError


@dataclass
class Computed(Stage):
    """A stage that is one function of its input and the precision, and fuses nothing."""

    function: Callable[[Tensor, str | None], Tensor]
    probe: Callable[[], Tensor]
    #: What it asks of an input, besides the dtype.
    fits: Callable[[Tensor], bool] = lambda x: True
    dtype: torch.dtype = torch.complex64
    contiguous: bool = False
    copies_input: bool = False
    on_cuda: OnCuda = "with kernels"

    def probes(self) -> Probes:
        return [(self.probe(),)]

    def takes(self, x: Tensor) -> bool:
        return x.dtype == self.dtype and self.fits(x)

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        return self.function(x, precision)


#: Raises `Unsafe` for a module that it cannot describe.
Adapter = Callable[[Any], Stage]


class NotComplex(Unsafe):
    """The module is of a known class, but this one is for real tensors."""


def sample(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.complex64)


def refuse(reason: str) -> Adapter:
    def adapter(module: Module) -> Stage:
        raise Unsafe(reason)

    return adapter


def check_alike(real: Any, imag: Any, *attributes: str) -> None:
    """For the two real modules that hold a complex one's parts."""
    if torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"):
        raise Unsafe("autocast applies to its real parts")
    if type(real) is not type(imag):
        raise Unsafe("its two parts are modules of different classes")
    for name in attributes:
        if getattr(real, name) != getattr(imag, name):
            raise Unsafe(f"its two parts differ in {name}")


@dataclass
class Installed:
    """What an accelerated class holds: an adapter, and what it was confirmed for."""

    adapter: Adapter
    precision: str | None
    #: The methods that it bypasses, as they were then: the module's, and by class its parts'.
    methods: Methods
    parts: dict[type, Methods]

    def _has_changed_part(self, module: Module) -> bool:
        for name, part in module._modules.items():
            if part is not None and name != "parametrizations":  # Those are called as ever.
                methods = self.parts.get(original(type(part)))
                if methods is None or is_watched(part) or replaced_method(part, methods):
                    return True
                if self._has_changed_part(part):
                    return True
        return False

    def stage(self, module: Module) -> Stage | None:
        """The stage that may stand in for the module's `forward` at this moment, if any."""
        if backends.binding is None or replaced_method(module, self.methods):
            return None
        try:
            stage = self.adapter(module)
        except Unsafe:
            return None
        return stage if stage.calls_children or not self._has_changed_part(module) else None


def installed_in(module: Module) -> Installed | None:
    """What the module's `forward` uses, if it is accelerated."""
    cls: Any = type(module)
    return cls._cplx_installed if cls.forward is getattr(cls, "_cplx_forward", None) else None


def kept(x: Tensor) -> Tensor:
    """A copy for the backward pass to read, if there can be one."""
    return x.clone() if torch.is_grad_enabled() else x
