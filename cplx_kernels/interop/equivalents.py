"""Recognising someone else's activation as one of ours. Names alone prove nothing."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import Module

from cplx_kernels.activations import Activation
from cplx_kernels.interop.evidence import Unsafe, behaves_as, class_name, confirm_same
from cplx_kernels.interop.fused import BorrowedModReLU
from cplx_kernels.nn import activations as ours
from cplx_kernels.nn.linear import Linear

_COMPLEXTORCH = "complextorch.nn.modules.activation."
_TORCHCOMPLEX = "torchcomplex.nn.modules.activation."
_TORCHCVNN = "torchcvnn.nn.modules.activation."

Matcher = Callable[[Any], Activation | None]

#: torch's real functions, as applied to each part.
_REAL: dict[str, Matcher] = {
    class_name(torch.nn.ReLU): lambda m: ours.CReLU(),
    class_name(torch.nn.LeakyReLU): lambda m: ours.LeakyReLU(m.negative_slope),
    class_name(torch.nn.GELU): lambda m: ours.GELU() if m.approximate == "none" else None,
    class_name(torch.nn.Tanh): lambda m: ours.SplitTanh(),
    class_name(torch.nn.Sigmoid): lambda m: ours.SplitSigmoid(),
    class_name(torch.nn.Softshrink): lambda m: ours.Softshrink(m.lambd),
}


def _match(table: dict[str, Matcher], module: Module) -> Activation | None:
    matcher = table.get(behaves_as(module))
    return matcher(module) if matcher else None


def _split(real: Module, imag: Module) -> Activation | None:
    a, b = _match(_REAL, real), _match(_REAL, imag)
    return a if a is not None and b is not None and a._unpack() == b._unpack() else None


def _polar(module: Any) -> Activation | None:
    is_modrelu = behaves_as(module.activation_mag) == _COMPLEXTORCH + "split_type_B._modReLU"
    if is_modrelu and module.activation_phase is None:
        return BorrowedModReLU(module, "activation_mag.bias")
    return None


# Left out as other functions: complextorch's zReLU keeps the boundary; its AdaptiveModReLU and
# torchcomplex's CmodReLU work along axis 1; torchcomplex's Tanh and Sigmoid are its own formulas.
_COMPLEX: dict[str, Matcher] = {
    class_name(torch.nn.Tanh): lambda m: ours.Tanh(),
    "complexPyTorch.complexLayers.ComplexReLU": lambda m: ours.CReLU(),
    _COMPLEXTORCH + "split_type_A.GeneralizedSplitActivation": (
        lambda m: _split(m.activation_r, m.activation_i)
    ),
    _COMPLEXTORCH + "split_type_B.GeneralizedPolarActivation": _polar,
    _COMPLEXTORCH + "fully_complex.CVCardiod": lambda m: ours.Cardioid(),
    _COMPLEXTORCH + "fully_complex.Mod": lambda m: ours.Abs(),
    _TORCHCOMPLEX + "CReLU": lambda m: ours.CReLU(),
    _TORCHCOMPLEX + "zReLU": lambda m: ours.ZReLU(),
    _TORCHCOMPLEX + "modReLU": lambda m: BorrowedModReLU(m, "bias"),
    _TORCHCOMPLEX + "CGELU": lambda m: ours.GELU() if m.mode == "separate" else None,
    _TORCHCVNN + "IndependentRealImag": lambda m: _split(m.act_real, m.act_imag),
    _TORCHCVNN + "zReLU": lambda m: ours.ZReLU(),
    _TORCHCVNN + "Mod": lambda m: ours.Abs(),
    _TORCHCVNN + "modReLU": lambda m: BorrowedModReLU(m, "b"),
    _TORCHCVNN + "Cardioid": lambda m: ours.Cardioid(),
}

_PROBE = [0.7 + 0.4j, -1.3 + 0.2j, -0.1 - 2.1j, 3.2 - 0.9j, 0.05 + 0.02j, 1.5, -0.6, 0.8j, -1.1j]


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
        if getattr(module, "dim", -1) != -1 and module.num_features > 1:
            raise Unsafe(f"the features of {name} may not be the layer's")
        return BorrowedModReLU(module, "bias")
    activation = _match(_COMPLEX, module)
    if activation is None:
        raise Unsafe(f"{name} is not known to be one of our activations")
    # With a bias, only cancellation gives 0, and there rounding picks the phase in any case.
    if behaves_as(module) == _TORCHCVNN + "modReLU" and (
        layer.bias is None or layer.bias.is_meta or not layer.bias.detach().all()
    ):
        raise Unsafe("torchcvnn's modReLU is b at 0, ours is 0, and a zero bias lets 0 through")
    probe = torch.tensor(_PROBE, dtype=layer.weight.dtype, device=layer.weight.device)
    confirm_same(module.forward, activation.forward, probe, name)
    return activation
