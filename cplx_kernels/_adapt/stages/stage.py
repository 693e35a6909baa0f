"""What an adapter returns, and the conditions under which it may stand in for a `forward`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels._adapt.evidence import Unsafe, is_watched
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._runtime import backends


class Stage:
    """One module's computation, on our kernels. Making one has no side effect."""

    #: Whether the original's result is contiguous for any input, so that a caller may `view` it.
    contiguous = False
    #: Whether `run` takes an activation. Such a stage never writes to its input.
    fuses = False
    #: Whether the module's children are called as the original calls them, hooks and all.
    calls_children = False

    def probes(self) -> Probes:
        """Small random arguments on which to compare the stage with the original."""
        raise NotImplementedError

    def takes(self, x: Tensor) -> bool:
        return x.dtype == torch.complex64

    def features(self, x: Tensor) -> int:
        """The axis along which a fused activation's parameter runs."""
        return 1

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Any:
        """The result. A subclass may add the further arguments of the original `forward`."""
        raise NotImplementedError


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


def _has_watched_part(module: Module) -> bool:
    return any(is_watched(child) or _has_watched_part(child) for child in module.children())


def stage_of(adapter: Adapter, module: Module) -> Stage | None:
    """The stage that may stand in for the module's `forward` at this moment, if any."""
    try:
        stage = adapter(module)
    except Unsafe:
        return None
    return stage if stage.calls_children or not _has_watched_part(module) else None


def suits_kernels(x: object) -> bool:
    """Our plain-torch paths are no faster than the originals, so those keep all other inputs."""
    return (
        isinstance(x, Tensor)
        and backends.binding is not None
        and (x.is_cpu or x.is_cuda)
        and x.layout == torch.strided
        and not x.is_nested
    )
