"""Recognising someone else's activation as one of ours. Names alone prove nothing."""

import torch
from torch.nn import Module

from cplx_kernels._adapt import probe
from cplx_kernels._adapt.convert.fused import BorrowedModReLU
from cplx_kernels._adapt.evidence import Unsafe, behaves_as, class_name
from cplx_kernels._adapt.stages.pointwise import POINTS, KnownActivation
from cplx_kernels._adapt.table import BUILT_IN
from cplx_kernels._ops.activation.fusion import Activation
from cplx_kernels._runtime.routing import run
from cplx_kernels.nn import activations as ours
from cplx_kernels.nn.linear import Linear

_TANH = {class_name(torch.nn.Tanh): KnownActivation("tanh")}


def equivalent_of(module: Module, layer: Linear) -> Activation:
    """Our activation that computes, after this layer, what the module does."""
    name = type(module).__name__
    if isinstance(module, Activation):
        if type(module).forward is not Activation.forward or "forward" in vars(module):
            raise Unsafe(f"{name} has a forward of its own")
        if not module.state_dict():
            return module
        if not isinstance(module, ours.ModReLU):
            raise Unsafe(f"the parameters of {name} would get other keys")
        if module.dim != -1 and module.num_features > 1:
            raise Unsafe(f"the features of {name} may not be the layer's")
        return BorrowedModReLU(module, "bias")
    known = (BUILT_IN | _TANH).get(behaves_as(module))
    if not isinstance(known, KnownActivation) or (formula := known.formula(module)) is None:
        raise Unsafe(f"{name} is not known to be one of our activations")
    if formula.parameter is None:
        activation = ours.from_unpacked(*formula)
    elif formula.name == "modrelu":
        activation = BorrowedModReLU(module, next(iter(module.state_dict())))
    else:
        raise Unsafe(f"the parameters of {name} would get other keys")
    known.check_after(layer)
    probe.confirm(
        module,
        lambda twin, x: run("activate", x, None, *known.formula(twin) or (), -1),
        lambda _: [(torch.tensor(POINTS, dtype=layer.weight.dtype),)],
        f"{name} does not compute what its known release does",
    )
    return activation
