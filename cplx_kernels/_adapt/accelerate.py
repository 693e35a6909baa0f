"""`accelerate`, `restore`, and the report of what `accelerate` would do."""

import warnings
from typing import TypeVar

from torch.nn import Module

from cplx_kernels._adapt.classes import base_class
from cplx_kernels._adapt.evidence import check_model
from cplx_kernels._adapt.report import AccelerationEntry, Report, advice_for, nothing_found, report
from cplx_kernels._adapt.survey import Finding, survey
from cplx_kernels._adapt.swap import install
from cplx_kernels._runtime.checks import check_precision

_Model = TypeVar("_Model", bound=Module)
#: An attribute of the call that `compile` gives a module. Torch's own `compile` sets no such one.
COMPILED_BY_US = "_cplx_compiled"


def _report(model: Module, findings: list[Finding]) -> Report[AccelerationEntry]:
    names = {module: name for name, module in model.named_modules()}
    entries = []
    for x in findings:
        kind, taken = base_class(x.module).__name__, x.adapter is not None
        advice = "" if taken else x.advice or advice_for(kind)
        fused_with = None if x.fused_with is None else names[x.fused_with]
        entries += [AccelerationEntry(x.name, kind, taken, fused_with, x.reason, advice)] * x.listed
    return report(entries, nothing_found(model))


def acceleration_report(model: Module) -> Report[AccelerationEntry]:
    """Say what `accelerate` does to each complex module, and why it leaves any alone.

    Args:
        model: accelerated or not. It is not changed.

    Returns:
        A tuple of entries, which prints as one line for each module. An entry has the module's
        `name` and `type`, whether it is `accelerated`, and in `fused_with` the name of the
        activation that runs in its kernel, or None. `reason` says why it is left alone or not
        fused, and `advice` what to use instead.

    Examples:
        >>> layer = torch.nn.Linear(4, 2, dtype=torch.complex64)
        >>> ck.acceleration_report(torch.nn.Sequential(layer, torch.nn.Tanh()))
        0 (Linear): accelerated, fused with 1
    """
    return _report(model, survey(model))


def accelerate(model: _Model, *, precision: str | None = None) -> _Model:
    """Compute a model's complex layers on our kernels from now on, and return the model.

    Only the computation changes. Every module, Parameter and buffer stays the same object under the
    same name, and a submodule that is called alone returns what it did. Each module is first
    compared with its own `forward` on a small probe, and is left alone if the two disagree.
    `acceleration_report` lists what is taken, and `restore` undoes it. A second call is harmless.
    If nothing is taken, a warning says why. After an error the model is as it was.

    Args:
        model: built from torch's complex layers, or from those of torchcvnn, complextorch,
            complexPyTorch, torchcomplex, asteroid, neuraloperator or WIRE.
        precision: of the products and convolutions; see `ck.linear`.

    Examples:
        >>> model = torch.nn.Sequential(torch.nn.Linear(4, 2, dtype=torch.cfloat), torch.nn.Tanh())
        >>> x = torch.randn(3, 4, dtype=torch.cfloat)
        >>> before = model(x)
        >>> torch.allclose(ck.accelerate(model)(x), before, atol=1e-4)
        True
    """
    check_precision(precision)
    findings = survey(model)
    install(model, findings, precision)
    if not any(finding.adapter for finding in findings):
        lines = str(_report(model, findings)).split("\n")
        lines[3:] = ["ck.acceleration_report has the rest."] * (len(lines) > 3)
        warnings.warn("\n".join(["nothing was accelerated.", *lines]), stacklevel=2)
    return model


def restore(model: _Model) -> _Model:
    """Undo `accelerate` or `compile`, and return the model.

    Args:
        model: it is changed in place. Modules that were never accelerated stay as they are.

    Examples:
        >>> model = ck.accelerate(torch.nn.Linear(4, 2, dtype=torch.complex64))
        >>> type(ck.restore(model)) is torch.nn.Linear
        True
    """
    check_model(model)
    install(model, ())
    undo_compile(model)
    return model


def undo_compile(model: Module) -> None:
    for module in model.modules():
        if hasattr(module._compiled_call_impl, COMPILED_BY_US):
            del module._compiled_call_impl
