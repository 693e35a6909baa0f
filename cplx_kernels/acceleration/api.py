"""`accelerate`, `restore`, and the report of what `accelerate` would do."""

from typing import NamedTuple, TypeVar

from torch.nn import Module

from cplx_kernels._runtime.checks import check_precision
from cplx_kernels.acceleration.classes import base_class, install, uninstall
from cplx_kernels.acceleration.survey import Finding, survey

_Model = TypeVar("_Model", bound=Module)

#: What to write by hand, by a word of the class's name. The first that matches counts.
_ADVICE = {
    "Spectral": "ck.modewise_linear",
    "ConvTranspose": "ck.nn.ConvTranspose1d, 2d or 3d",
    "Conv": "ck.nn.Conv1d, 2d or 3d",
    "Linear": "ck.nn.Linear",
    "BatchNorm": "ck.nn.BatchNorm1d, 2d or 3d",
    "GroupNorm": "ck.nn.GroupNorm",
    "LayerNorm": "ck.nn.LayerNorm",
    "RMSNorm": "ck.nn.RMSNorm",
    "MaxPool": "ck.nn.MaxPool1d, 2d or 3d",
    "AvgPool": "ck.nn.AvgPool1d, 2d or 3d",
    "Attention": "ck.nn.MultiheadAttention",
    "Upsampl": "ck.nn.Upsample",
    "Dropout": "ck.nn.Dropout",
    "LU": "an activation of ck.nn",
    "": "ck.linear, ck.matmul or ck.conv2d for any products in it, and ck.register_adapter",
}


class Entry(NamedTuple):
    """One complex module in an acceleration report."""

    name: str
    type: str
    accelerated: bool
    fused_with: str | None
    reason: str
    advice: str

    def __str__(self) -> str:
        if self.accelerated:
            text = "accelerated" + f", fused with {self.fused_with}" * (self.fused_with is not None)
            text += f"; {self.reason}" * bool(self.reason)
        else:
            text = f"left alone: {self.reason}. By hand, use {self.advice}"
        return f"{self.name or '(the model)'} ({self.type}): {text}"


class Report(tuple[Entry, ...]):
    """The entries, in the model's order. Prints as a line a module."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "no complex modules but those of ck.nn"


def _entry(finding: Finding, names: dict[Module, str]) -> Entry:
    kind, taken = base_class(finding.module).__name__, finding.adapter is not None
    advice = "" if taken else next(text for word, text in _ADVICE.items() if word in kind)
    fused_with = None if finding.fused_with is None else names[finding.fused_with]
    return Entry(finding.name, kind, taken, fused_with, finding.reason, advice)


def acceleration_report(model: Module) -> Report:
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
    findings = survey(model)
    names = {module: name for name, module in model.named_modules()}
    return Report(_entry(finding, names) for finding in findings if finding.listed)


def accelerate(model: _Model, *, precision: str | None = None) -> _Model:
    """Compute a model's complex layers on our kernels from now on, and return the model.

    Only the computation changes. Every module, Parameter and buffer stays the same object under the
    same name, and a submodule that is called alone returns what it did. Each module is first
    compared with its own `forward` on a small probe, and is left alone if the two disagree.
    `acceleration_report` lists what is taken, and `restore` undoes it. A second call is harmless.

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
    restore(model)
    for finding in findings:
        if finding.adapter is not None:
            install(finding.module, finding.adapter, precision)
    return model


def restore(model: _Model) -> _Model:
    """Undo `accelerate`, and return the model.

    Args:
        model: it is changed in place. Modules that were never accelerated stay as they are.

    Examples:
        >>> model = ck.accelerate(torch.nn.Linear(4, 2, dtype=torch.complex64))
        >>> type(ck.restore(model)) is torch.nn.Linear
        True
    """
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, but got {type(model).__name__}")
    for module in model.modules():
        uninstall(module)
    return model
