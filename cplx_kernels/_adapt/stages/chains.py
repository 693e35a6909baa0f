"""Containers that call their children in order. This is the one place where modules are fused."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels._adapt.evidence import is_watched
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.pointwise import Pointwise
from cplx_kernels._adapt.stages.stage import Stage, installed_in, kept
from cplx_kernels._ops.activation.fusion import Activation, Formula, fusable

_NATIVE = Activation.forward, torch.nn.Tanh.forward


def native_stage(module: Any) -> Pointwise | None:
    """For our own activations and torch's tanh, which need no adapter to be fused."""
    unpacked = fusable(module) if getattr(type(module), "forward", None) in _NATIVE else None
    if unpacked is None:
        return None
    dim = module.dim if isinstance(module, Activation) else None
    return Pointwise(Formula(*unpacked), -1 if dim is None else dim, editable=False)


def _stage(module: Module) -> Stage | None:
    """The stage that may run in place of a call of the module."""
    if not isinstance(module, Module) or is_watched(module):
        return None
    installed = installed_in(module)
    return native_stage(module) if installed is None else installed.stage(module)


def fuses_with(first: Stage, second: Stage | None, x: Tensor) -> bool:
    return isinstance(second, Pointwise) and second.fits(first.features(x), x.dim())


@dataclass
class Chain(Stage):
    modules: list[Any]
    #: A stage whose probes suit the first module. Torch's own `Sequential` needs none.
    entry: Stage | None = None
    calls_children = True

    def probes(self) -> Probes:
        return [] if self.entry is None else self.entry.probes()

    def takes(self, x: Tensor) -> bool:
        return True

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Any:
        modules: list[Any] = [*self.modules, None]
        # The stage that x comes from, as long as nobody else has seen x.
        maker: Stage | None = None
        index = 0
        while index < len(self.modules):
            module, stage = modules[index], _stage(modules[index])
            if stage is not None and stage.fuses and stage.suits(x):
                after: Any = _stage(modules[index + 1])
                fused = fuses_with(stage, after, x)
                x = kept(x) if stage.copies_input and maker is None else x
                x = stage.run(x, after.formula if fused else None, module._cplx_installed.precision)
                x = x.contiguous() if stage.contiguous or (fused and after.contiguous) else x
                maker, index = after if fused else stage, index + 1 + fused
            else:
                x, maker, index = module(_handed_out(maker, x)), None, index + 1
        return _handed_out(maker, x)


def _handed_out(maker: Stage | None, x: Tensor) -> Tensor:
    return maker.handed_out(x) if isinstance(maker, Pointwise) else x
