"""Building the `ck.nn.Linear` that stands in for someone else's layer."""

import weakref
from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from cplx_kernels._adapt import probe
from cplx_kernels._adapt.evidence import Unsafe, behaves_as, class_name, has_hooks
from cplx_kernels._adapt.libraries.library import Layout
from cplx_kernels._adapt.table import LAYOUTS
from cplx_kernels.nn.linear import Linear

_TORCH_LINEAR = class_name(torch.nn.Linear)


@dataclass
class Replacement:
    layer: Linear
    #: The peer's layout, or None for a layer of torch's.
    layout: Layout | None = None
    new_parameters: bool = False


def known_base(module: Module) -> str | None:
    """The linear layer of torch's or a peer's that the module is, or derives from."""
    known = {_TORCH_LINEAR} | {name for name, _ in LAYOUTS}
    return next((name for name in map(class_name, type(module).__mro__) if name in known), None)


def _empty_layer(weight: Tensor, bias: Tensor | None) -> Linear:
    for tensor in (weight,) if bias is None else (weight, bias):
        if type(tensor) not in (Parameter, Tensor) or tensor.layout != torch.strided:
            raise Unsafe(f"its parameters are not plain dense tensors, but {type(tensor).__name__}")
        if tensor.dtype not in (torch.complex64, torch.complex128):
            raise Unsafe(f"its parameters are {tensor.dtype}, not complex64 or complex128")
    # On the meta device nothing is allocated, and no random number is drawn.
    return Linear(weight.shape[1], weight.shape[0], bias is not None, "meta", weight.dtype)


def _from_torch(old: torch.nn.Linear) -> Replacement:
    layer = _empty_layer(old.weight, old.bias)
    # The very dictionaries, so that a reference to the old layer stays in step with this one.
    layer._parameters, layer._buffers = old._parameters, old._buffers
    layer._modules.update(old._modules)
    # Pruning and the older weight_norm make these plain attributes, which a hook renews.
    vars(layer).update({name: vars(old)[name] for name in ("weight", "bias") if name in vars(old)})
    return Replacement(layer)


def _check_mergeable(old: Module, parts: list[Tensor], paths: Counter[int]) -> None:
    if any(paths[id(part)] > paths[id(old)] for part in parts):
        raise Unsafe("a parameter is tied to another module, and merging it would untie them")
    if len({part.requires_grad for part in parts}) > 1:
        raise Unsafe("one part of a parameter is frozen and the other is not")
    if any(part._backward_hooks or part._post_accumulate_grad_hooks for part in parts):
        raise Unsafe("a parameter that would be replaced has a gradient hook")


def _from_peer(old: Module, base: str, paths: Counter[int]) -> Replacement:
    tensors = dict(old.named_parameters(remove_duplicate=False))
    layout = next((x for name, x in LAYOUTS if name == base and x.weight[0] in tensors), None)
    if layout is None or set(tensors) - {*layout.weight, *layout.bias} or list(old.buffers()):
        raise Unsafe("its parameters and buffers are not those of its known release")
    if fault := layout.fault(tensors):
        raise Unsafe(fault)
    if layout.refusal:
        raise Unsafe(layout.refusal)
    for name, child in old.named_children():
        if has_hooks(child) or not behaves_as(child).startswith("torch.nn.modules."):
            raise Unsafe(f"its part {name} has a hook or a forward of its own, and would be gone")
    if any(tensor.dtype.itemsize < 4 for tensor in tensors.values()):
        raise Unsafe("its parameters are narrower than float32")

    with torch.no_grad():
        weight, bias = layout.merge(tensors)
    replacement = Replacement(_empty_layer(weight, bias), layout)
    for name, merged, keys in (("weight", weight, layout.weight), ("bias", bias, layout.bias)):
        if merged is not None and merged is not tensors[keys[0]]:
            _check_mergeable(old, [tensors[key] for key in keys], paths)
            merged = Parameter(merged, tensors[keys[0]].requires_grad)
            replacement.new_parameters = True
        setattr(replacement.layer, name, merged)

    def ours(twin: Module, x: Tensor) -> Tensor:
        return torch.nn.functional.linear(x, *layout.merge(dict(twin.named_parameters())))

    x = torch.exp(1j * torch.arange(weight.shape[1], device="cpu"))[None].to(weight.dtype)
    probe.confirm(old, ours, lambda _: [(x,)], "it does not compute what its known release does")
    return replacement


def replacement_for(old: Module, base: str, paths: Counter[int]) -> Replacement:
    """Builds the stand-in, leaving `old` as it is. `paths` counts each object's names."""
    if torch.nn.utils.parametrize.is_parametrized(old):
        raise Unsafe("it is parametrized: convert first, then register the parametrization")
    if (found := behaves_as(old)) != base:
        raise Unsafe(f"its own forward or other methods would be lost: it is {found}")
    if old._backward_hooks and not old._is_full_backward_hook:
        raise Unsafe("a register_backward_hook hook sees torch's own last operation")
    if taken := [name for name in ("activation", "precision") if hasattr(old, name)]:
        raise Unsafe(f"it has an attribute {taken[0]!r}, which means something else to our layer")
    if isinstance(old, torch.nn.Linear):
        return _from_torch(old)
    return _from_peer(old, base, paths)


def hand_over(old: Module, new: Module) -> None:
    """Gives `new` the mode, attributes and hooks of `old`. The hooks' handles go on working."""
    own = ("_parameters", "_buffers", "_modules")
    vars(new).update({name: value for name, value in vars(old).items() if name not in own})
    for hook in new._load_state_dict_pre_hooks.values():
        if getattr(hook, "with_module", False):
            hook.module = weakref.ref(new)  # type: ignore[attr-defined]
