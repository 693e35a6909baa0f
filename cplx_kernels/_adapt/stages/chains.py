"""Containers that call their children in order. This is the one place where modules are fused."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels._adapt.classes import adapter_in_use
from cplx_kernels._adapt.evidence import is_watched
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.pointwise import Pointwise
from cplx_kernels._adapt.stages.stage import Stage, stage_of, suits_kernels
from cplx_kernels._ops.activation.fusion import Activation, Formula, fusable


def native_stage(module: Module) -> Pointwise | None:
    """For our own activations and torch's tanh, which need no adapter to be fused."""
    if not (isinstance(module, Activation) or type(module) is torch.nn.Tanh):
        return None
    unpacked = fusable(module)
    if unpacked is None:
        return None
    return Pointwise(Formula(*unpacked), getattr(module, "dim", None) or -1, editable=False)


def _stage(module: Module) -> Stage | None:
    """The stage that may run in place of a call of the module."""
    if not isinstance(module, Module) or is_watched(module):
        return None
    adapter = adapter_in_use(module)
    return native_stage(module) if adapter is None else stage_of(adapter, module)


def can_fuse(first: Stage | None, second: Stage | None, x: Any) -> bool:
    return (
        first is not None
        and first.fuses
        and isinstance(second, Pointwise)
        and suits_kernels(x)
        and first.takes(x)
        and second.fits(first.features(x), x.dim())
    )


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
        stages: list[Any] = [*map(_stage, self.modules), None, None]
        index = 0
        while index < len(self.modules):
            module, (first, second, reader) = self.modules[index], stages[index : index + 3]
            if can_fuse(first, second, x):
                x = first.run(x, second.formula, module._cplx_precision)
                x = x.contiguous() if first.contiguous or second.contiguous else x
                x = x if reader is not None and reader.fuses else second.handed_out(x)
                index += 2
            else:
                x = module(x)
                index += 1
        return x
