"""The reports of `accelerate` and `convert`."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from torch.nn import Module

#: What to write by hand, by a word of the class's name. The first that matches counts.
_ADVICE = {
    "Spectral": "ck.nn.SpectralConv1d, 2d or 3d",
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


def advice_for(kind: str) -> str:
    return next(text for word, text in _ADVICE.items() if word in kind)


def nothing_found(model: Module) -> str:
    """What an acceleration report with no entries says."""
    classes = dict.fromkeys(map(type, model.modules()))
    ours = [cls.__name__ for cls in classes if cls.__module__.startswith("cplx_kernels.")]
    others = [cls.__name__ for cls in classes if not cls.__module__.startswith("cplx_kernels.")]
    lines = [f"The layers of ck.nn need no acceleration: {', '.join(ours)}."] * bool(ours)
    if others:
        lines.append(
            f"No module of these classes is known to be complex: {', '.join(others)}. If they "
            "compute with complex numbers, as on pairs of real parameters, try ck.compile."
        )
    return "\n".join(lines)


class AccelerationEntry(NamedTuple):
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
            if "Pool" not in self.type:  # Compiling has nothing to fuse there.
                text += "; or try ck.compile"
        return f"{self.name or '(the model)'} ({self.type}): {text}"


class ConversionEntry(NamedTuple):
    """One linear layer in a conversion report."""

    name: str
    type: str
    swapped: bool
    activation: str | None
    new_parameters: bool
    reason: str

    def __str__(self) -> str:
        done = ["swapped"] * self.swapped + ["new parameters"] * self.new_parameters
        if self.activation:
            done.append(f"fused with {self.activation}")
        text = ", ".join(done) or "left alone"
        if self.reason:
            text += f"; not fused: {self.reason}" if self.swapped else f": {self.reason}"
        return f"{self.name or '(the model)'} ({self.type}): {text}"


_Entry = TypeVar("_Entry", AccelerationEntry, ConversionEntry)


class Report(tuple[_Entry, ...]):
    """The entries, in the model's order. Prints as a line a module."""

    #: What it prints as if it has no entries.
    note = ""

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or self.note


def report(entries: Iterable[_Entry], note: str) -> Report[_Entry]:
    found = Report(entries)
    found.note = note
    return found
