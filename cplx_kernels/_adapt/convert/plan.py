"""Deciding what happens to each linear layer of a model. Nothing here changes the model."""

from collections import Counter
from dataclasses import dataclass, field

import torch
from torch.nn import Module

from cplx_kernels._adapt.convert.equivalents import equivalent_of
from cplx_kernels._adapt.convert.layers import Replacement, known_base, replacement_for
from cplx_kernels._adapt.convert.references import Reach
from cplx_kernels._adapt.convert.uses import Keys, reaching_inside
from cplx_kernels._adapt.evidence import (
    Unsafe,
    behaves_as,
    check_model,
    class_name,
    has_hooks,
    watches_output,
)
from cplx_kernels._ops.activation.fusion import Activation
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


def _check_class_untested(step: Step, reach: Reach) -> None:
    """The layer gets another class and identity, so the model may depend on neither."""
    for cls in {*type(step.old).__mro__} ^ {*Linear.__mro__}:
        if cls in reach or cls.__name__ in reach.names:
            raise Unsafe(
                f"the model's code names the class {cls.__name__}, and may test the layer with "
                "isinstance: ck.accelerate keeps the class"
            )
    if step.name and step.old in reach:
        raise Unsafe("the model also holds it outside its submodules, as in a list or a closure")


def _check_parts_unused(step: Step, replacement: Replacement, reach: Reach) -> None:
    """A peer's layer loses its parts, or their meaning, so no code above may use them."""
    if replacement.layout is None:
        return
    parts = {key.split(".")[0] for key in replacement.layout.weight + replacement.layout.bias}
    for slot in step.slots:
        if any(module in reach for module in slot.above) or any(
            reaching_inside(slot.above, slot.path)
        ):
            for part in sorted(parts & reach.names):
                raise Unsafe(f"the model's code may use {'.'.join(slot.path)}.{part} directly")


def _fusable(step: Step, layer: Linear, reach: Reach) -> Activation | None:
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
        for module in (*place.above, step.old, following):
            if module in reach:
                raise Unsafe(
                    f"a closure, list or other attribute holds the {type(module).__name__}, "
                    "and may do more with it than call it"
                )
        if any(module._forward_hooks or module._forward_pre_hooks for module in place.above):
            raise Unsafe("a hook on a module above the layer may do more with it than call it")
    if watches_output(step.old) or any(map(has_hooks, following.modules())):
        raise Unsafe("a hook lies between the layer and the next module, or on that")
    return equivalent_of(following, layer)


def plan(model: Module, fuse: bool) -> list[Step]:
    check_model(model)
    paths = Counter(id(module) for _, module in model.named_modules(remove_duplicate=False))
    paths.update(id(tensor) for _, tensor in model.named_parameters(remove_duplicate=False))
    steps: list[Step] = []
    absorbed: set[int] = set()  # the swapped layers, whose parts need no step of their own
    found = _find(model)
    # Only the code above a layer can get at it, unless an attribute leads there.
    callers = {module for step in found for slot in step.slots for module in slot.above}
    reach = Reach(model, callers - {step.old for step in found})
    for step in found:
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
                _check_class_untested(step, reach)
                _check_parts_unused(step, replacement, reach)
                step.replacement, layer = replacement, replacement.layer
                if replacement.layout is not None:
                    absorbed.add(id(step.old))
            if fuse:
                step.activation = _fusable(step, layer, reach)
        except Unsafe as reason:
            step.reason = str(reason)
    return steps
