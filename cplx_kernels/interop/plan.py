"""Deciding what happens to each linear layer of a model. Nothing here changes the model."""

from collections import Counter
from dataclasses import dataclass, field

import torch
from torch.nn import Module

from cplx_kernels.activations import Activation
from cplx_kernels.interop.activations import equivalent_of
from cplx_kernels.interop.evidence import (
    Unsafe,
    behaves_as,
    class_name,
    has_hooks,
    watches_output,
)
from cplx_kernels.interop.layers import Replacement, known_base, replacement_for
from cplx_kernels.interop.uses import Keys, mentions, reaching_inside
from cplx_kernels.nn.linear import Linear


@dataclass
class Slot:
    """One place where a module is registered."""

    #: From the model down to the module's parent.
    above: list[Module]
    path: Keys

    @property
    def parent(self) -> Module:
        return self.above[-1]

    @property
    def key(self) -> str:
        return self.path[-1]

    def after(self, steps: int) -> tuple[str, Module | None]:
        later = list(self.parent._modules.items())[list(self.parent._modules).index(self.key) :]
        return later[steps] if steps < len(later) else ("", None)


@dataclass
class Step:
    """What happens to one layer."""

    name: str
    old: Module
    slots: list[Slot] = field(default_factory=list)
    replacement: Replacement | None = None
    activation: Activation | None = None
    #: Why the layer is not swapped, or else why the module after it is not fused.
    reason: str = ""


def _find(model: Module) -> list[Step]:
    steps: dict[int, Step] = {}
    for name, module in model.named_modules(remove_duplicate=False):
        if not (known_base(module) or isinstance(module, Linear)):
            continue
        step = steps.setdefault(id(module), Step(name, module))
        if name:
            path = name.split(".")
            above = [model.get_submodule(".".join(path[:n])) for n in range(len(path))]
            step.slots.append(Slot(above, tuple(path)))
    return list(steps.values())


def _check_parts_unused(step: Step, replacement: Replacement) -> None:
    """A peer's layer loses its parts, or their meaning, so no code above may use them."""
    if replacement.layout is None:
        return
    parts = {key.split(".")[0] for key in replacement.layout.weight + replacement.layout.bias}
    for slot in step.slots:
        for caller in reaching_inside(slot.above, slot.path):
            for part in sorted(parts):
                if mentions(caller, part):
                    raise Unsafe(f"{caller.__name__} may use {'.'.join(slot.path)}.{part} directly")


def _fusable(step: Step, layer: Linear) -> Activation | None:
    followed = [
        (slot, following)
        for slot in step.slots
        if isinstance(slot.parent, torch.nn.Sequential)
        and (following := slot.after(1)[1]) is not None
    ]
    if not followed or layer.activation is not None:
        return None
    slot, following = followed[0]
    if len({(id(slot.parent), slot.key) for slot in step.slots}) > 1:
        raise Unsafe("the layer is used twice")
    if behaves_as(slot.parent) != class_name(torch.nn.Sequential):
        raise Unsafe(f"{type(slot.parent).__name__} may not just call its modules in order")
    for place in step.slots:
        for caller in reaching_inside(place.above[:-1], place.path[:-1]):
            block = ".".join(place.path[:-1])
            raise Unsafe(f"{caller.__name__} may do more with {block} than call it")
    if watches_output(step.old) or any(map(has_hooks, following.modules())):
        raise Unsafe("a hook lies between the layer and the next module, or on that")
    return equivalent_of(following, layer)


def plan(model: Module, fuse: bool) -> list[Step]:
    if not isinstance(model, Module):
        raise TypeError(f"model must be a torch.nn.Module, but got {type(model).__name__}")
    paths = Counter(id(module) for _, module in model.named_modules(remove_duplicate=False))
    paths.update(id(tensor) for _, tensor in model.named_parameters(remove_duplicate=False))
    steps: list[Step] = []
    absorbed: set[int] = set()  # the swapped layers, whose parts need no step of their own
    for step in _find(model):
        step.slots = [slot for slot in step.slots if id(slot.parent) not in absorbed]
        if step.name and not step.slots:
            continue
        steps.append(step)
        try:
            if isinstance(step.old, Linear):
                if behaves_as(step.old) != class_name(Linear):
                    raise Unsafe("it is a subclass of our layer, or parametrized")
                layer = step.old
            else:
                replacement = replacement_for(step.old, known_base(step.old) or "", paths)
                _check_parts_unused(step, replacement)
                step.replacement, layer = replacement, replacement.layer
                if replacement.layout is not None:
                    absorbed.add(id(step.old))
            if fuse:
                step.activation = _fusable(step, layer)
        except Unsafe as reason:
            step.reason = str(reason)
    return steps
