"""Deciding which modules of a model are accelerated. Nothing here changes the model."""

import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import Module
from torch.nn.modules.lazy import LazyModuleMixin

from cplx_kernels._adapt import probe
from cplx_kernels._adapt.classes import base_class
from cplx_kernels._adapt.evidence import Unsafe, check_model, class_name, is_watched
from cplx_kernels._adapt.stages.chains import Chain, can_fuse, native_stage
from cplx_kernels._adapt.stages.stage import Adapter, NotComplex, Stage
from cplx_kernels._adapt.table import COMPLEX, UsersStage, adapter_for
from cplx_kernels._runtime import backends


@dataclass
class Finding:
    name: str
    module: Module
    #: None where the module is left as it is.
    adapter: Adapter | None
    reason: str = ""
    #: The activation that runs in this module's kernel.
    fused_with: Module | None = None
    #: A container that only fuses its children has no line in the report, nor has a layer's part.
    listed: bool = True


def _is_complex(module: Module, *, recurse: bool) -> bool:
    own = itertools.chain(module.parameters(recurse), module.buffers(recurse))
    return any(tensor.is_complex() for tensor in own)


def _seems_complex(module: Module) -> bool:
    if isinstance(module, torch.nn.ParameterDict):
        return False
    cls = type(module)
    by_name = class_name(cls).startswith(COMPLEX) or "Complex" in cls.__name__
    return by_name or _is_complex(module, recurse=False)


@probe.apart()
def objection_to(module: Module, adapter: Adapter) -> str:
    """Why the adapter may not be applied to the module, or "" if it may."""

    def ours(twin: Module, x: Any, *rest: Any) -> Any:
        return adapter(twin).run(x, None, "highest", *rest)

    try:
        if backends.binding is None:
            raise Unsafe("the kernels are not loaded, and plain torch would be no faster")
        if "forward" in vars(module):
            raise Unsafe("a tool has replaced its forward: accelerate first, then apply that")
        if isinstance(module, LazyModuleMixin):
            raise Unsafe("it is lazy: run the model once, then accelerate it")
        stage = adapter(module)
        if not (stage.calls_children or isinstance(stage, UsersStage)):
            for dtype in {p.dtype for p in module.parameters()} - {torch.complex64, torch.float32}:
                raise Unsafe(f"it is {dtype}, and only single precision would be faster")
        if probes := stage.probes():
            probe.confirm(module, ours, probes, "the adapter disagrees with its own forward")
        if isinstance(stage, UsersStage):
            probe.confirm_not_slower(module, ours, probes[0])
    except Unsafe as reason:
        return str(reason)
    except Exception as error:  # Another release may have other attributes, or raise by itself.
        return f"the probe raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return ""


def _described(adapter: Adapter | None, module: Module) -> Stage | Exception | None:
    try:
        return None if adapter is None else adapter(module)
    except Exception as error:  # `objection_to` puts it into words.
        return error


def _examine(name: str, module: Module) -> Finding | None:
    """None for a module that has nothing complex about it."""
    cls = base_class(module)
    adapter = adapter_for(cls)
    stage = _described(adapter, module)
    if not isinstance(stage, UsersStage):
        if isinstance(stage, NotComplex) or cls.__module__.startswith("cplx_kernels."):
            return None
        is_layer = isinstance(module, torch.nn.Linear | torch.nn.modules.conv._ConvNd)
        if is_layer and not _is_complex(module, recurse=True):
            return None
    if adapter is not None:
        reason = objection_to(module, adapter)
        container = isinstance(stage, Chain) or isinstance(module, torch.nn.Sequential)
        listed = isinstance(stage, UsersStage) or not container
        return Finding(name, module, None if reason else adapter, reason, listed=listed)
    # A container of complex modules is no finding itself: they are.
    innermost = _seems_complex(module) and not any(map(_seems_complex, [*module.modules()][1:]))
    if innermost or _is_complex(module, recurse=False):
        return Finding(name, module, None, "no adapter knows its class")
    return None


def _note_fusions(chain: Chain, found: dict[Module, Finding]) -> bool:
    """Whether any two of the chain's modules can be fused, now or once their hooks are gone."""

    def stage(module: Module) -> Stage | None:
        finding = found.get(module)
        return finding.adapter(module) if finding and finding.adapter else native_stage(module)

    useful = False
    for first, second in itertools.pairwise(chain.modules):
        producer, finding = stage(first), found.get(first)
        if producer is None or not producer.fuses or finding is None:
            continue
        if can_fuse(producer, stage(second), producer.probes()[0][0]):
            useful = True
            if is_watched(first) or is_watched(second):
                finding.reason = "it is not fused while it or the activation has a hook"
            else:
                finding.fused_with = second
    return useful


@probe.apart()
def survey(model: Module) -> list[Finding]:
    check_model(model)
    found: dict[Module, Finding] = {}
    inside: set[Module] = set()
    for name, module in model.named_modules():
        # A parametrization's tensors belong to the module above.
        if ".parametrizations." in f".{name}." or not (finding := _examine(name, module)):
            continue
        finding.listed &= module not in inside
        found[module] = finding
        if finding.adapter and not finding.adapter(module).calls_children:
            inside.update(module.modules())
    for finding in found.values():
        chain = finding.adapter and finding.adapter(finding.module)
        if isinstance(chain, Chain) and not _note_fusions(chain, found):
            finding.adapter = None
    return list(found.values())
