"""Deciding which modules of a model are accelerated. Nothing here changes the model."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules.lazy import LazyModuleMixin

from cplx_kernels._adapt import probe
from cplx_kernels._adapt.classes import base_class
from cplx_kernels._adapt.evidence import (
    Unsafe,
    check_model,
    class_name,
    is_watched,
    methods_of,
    replaced_method,
)
from cplx_kernels._adapt.stages.chains import Chain, fuses_with, native_stage
from cplx_kernels._adapt.stages.stage import Adapter, NotComplex, installed_in
from cplx_kernels._adapt.table import COMPLEX, UsersStage, adapter_for
from cplx_kernels._runtime import backends, triton

_PARTS = {"real": "imag", "re": "im", "r": "i"}
_REAL_PART = re.compile(rf"(?<![a-z])({'|'.join(_PARTS)})(?![a-z])")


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
    #: What to use instead, where the class's name does not tell.
    advice: str = ""


def _tensors(module: Module, *, recurse: bool = True) -> Iterator[Tensor]:
    return itertools.chain(module.parameters(recurse), module.buffers(recurse))


def _seems_complex(module: Module) -> bool:
    """By its class, by its tensors, or by a pair of names such as conv_re and conv_im."""
    cls, names = type(module), {*module._modules, *module._parameters}
    partners = {name: _REAL_PART.sub(lambda match: _PARTS[match[0]], name) for name in names}
    return not isinstance(module, torch.nn.ParameterDict) and (
        class_name(cls).startswith(COMPLEX)
        or "Complex" in cls.__name__
        or any(other != name and other in names for name, other in partners.items())
        or any(map(Tensor.is_complex, _tensors(module, recurse=False)))
    )


def _objection(check: Callable[..., None], *arguments: Any) -> str:
    try:
        check(*arguments)
    except Unsafe as reason:
        return str(reason)
    except Exception as error:  # Another release may have other attributes, or raise by itself.
        return f"the probe raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return ""


def _check(module: Module, adapter: Adapter, device: torch.device | None) -> None:
    def ours(twin: Module, x: Any, *rest: Any) -> Any:
        return adapter(twin).run(x, None, "highest", *rest)

    if backends.binding is None:
        raise Unsafe("the kernels are not loaded, and plain torch would be no faster")
    if "forward" in vars(module):
        raise Unsafe("a tool has replaced its forward: accelerate first, then apply that")
    if isinstance(module, LazyModuleMixin):
        raise Unsafe("it is lazy: run the model once, then accelerate it")
    stage = adapter(module)
    for part in [module] if stage.calls_children else module.modules():
        if name := replaced_method(part, methods_of(base_class(part))):
            raise Unsafe(f"a tool has replaced its {name}")
    if device is not None and device.type != "meta" and not stage.gains_on(device):
        if device.type == "cuda" and triton.runs_on(device):
            raise Unsafe("on CUDA ours would do no less work")
        raise Unsafe(f"we have no kernels for {device}, and plain torch may be no faster")
    if isinstance(stage, UsersStage):
        with probe.OwnRandomness():
            probes = stage.probes()
        if not stage.suits(probes[0][0]):
            raise Unsafe("the first argument of its probe holds no dense tensor")
        probe.confirm(module, ours, lambda _: probes, narrow=False)
        return probe.confirm_not_slower(module, ours, probes[0])
    if not stage.calls_children:
        for dtype in {p.dtype for p in module.parameters()} - {torch.complex64, torch.float32}:
            raise Unsafe(f"it is {dtype}, and only single precision would be faster")
    if not isinstance(stage, Chain) or stage.entry is not None:  # Else its pairs are probed.
        probe.confirm(module, ours, lambda twin: adapter(twin).probes())


def _examine(name: str, module: Module, device: torch.device | None) -> Finding | None:
    """None for a module that has nothing complex about it."""
    cls = base_class(module)
    adapter = adapter_for(cls)
    try:
        stage = None if adapter is None else adapter(module)
    except NotComplex:
        return None
    except Exception:  # `_check` puts it into words.
        stage = None
    if adapter is not None and isinstance(stage, UsersStage):
        reason = _objection(_check, module, adapter, device)
        advice = "the layers of ck.nn in place of its parts"
        return Finding(name, module, None if reason else adapter, reason, advice=advice)
    is_layer = isinstance(module, torch.nn.Linear | torch.nn.modules.conv._ConvNd)
    is_real = is_layer and not any(map(Tensor.is_complex, _tensors(module)))
    if is_real or cls.__module__.startswith("cplx_kernels."):
        return None
    if adapter is not None:
        reason = _objection(_check, module, adapter, device)
        listed = not (isinstance(stage, Chain) or isinstance(module, torch.nn.Sequential))
        return Finding(name, module, None if reason else adapter, reason, listed=listed)
    # A container of complex modules is no finding itself: they are.
    innermost = _seems_complex(module) and not any(map(_seems_complex, [*module.modules()][1:]))
    if innermost or any(map(Tensor.is_complex, _tensors(module, recurse=False))):
        return Finding(name, module, None, "no adapter knows its class")
    return None


def _check_fused(pair: Module, first: Adapter, second: Callable[[Any], Any]) -> None:
    probe.confirm(
        pair,
        lambda twin, x: first(twin[0]).run(x, second(twin[1]).formula, "highest"),
        lambda twin: first(twin[0]).probes(),
        "it is not fused, since the pair would give another result",
    )


def _note_fusions(chain: Chain, found: dict[Module, Finding]) -> bool:
    """Whether any two of its modules can be fused, now or without their hooks, and all rightly."""
    fusions = []
    for first, second in itertools.pairwise(chain.modules):
        finding, after = found.get(first), found.get(second)
        if finding is None or finding.adapter is None or not finding.adapter(first).fuses:
            continue
        describe = after.adapter if after and after.adapter else native_stage
        with probe.OwnRandomness():
            x = finding.adapter(probe.twin_of(first)).probes()[0][0]
        if fuses_with(finding.adapter(first), describe(second), x):
            pair = torch.nn.Sequential(first, second)
            finding.reason = _objection(_check_fused, pair, finding.adapter, describe)
            if finding.reason:
                return False
            fusions.append((finding, second))
    for finding, second in fusions:
        if is_watched(finding.module) or is_watched(second):
            finding.reason = "it is not fused while it or the activation has a hook"
        else:
            finding.fused_with = second
    return bool(fusions)


@probe.apart()
def survey(model: Module) -> list[Finding]:
    check_model(model)
    found: dict[Module, Finding] = {}
    inside: set[Module] = set()
    for name, module in model.named_modules():
        # A module with no tensors is taken to be on the model's device.
        tensor = next(itertools.chain(_tensors(module), _tensors(model)), None)
        device = None if tensor is None else tensor.device
        # A parametrization's tensors belong to the module above.
        if ".parametrizations." in f".{name}." or not (finding := _examine(name, module, device)):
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


@probe.apart()
def may_stay(module: Module, adapter: Adapter) -> bool:
    """For a module that was just unpickled. The library may be another release than that saved."""
    if _objection(_check, module, adapter, None):
        return False
    chain = adapter(module)
    if not isinstance(chain, Chain):
        return True
    installed = {m: x for m in module.children() if (x := installed_in(m))}
    return _note_fusions(chain, {m: Finding("", m, x.adapter) for m, x in installed.items()})
