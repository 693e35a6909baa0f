"""Recognising someone else's activation as one of ours. Names alone prove nothing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from cplx_kernels._ops.activation.fusion import Activation, Formula
from cplx_kernels.interop.evidence import Unsafe, behaves_as, class_name, confirm_same
from cplx_kernels.interop.fused import BorrowedModReLU
from cplx_kernels.nn import activations as ours
from cplx_kernels.nn.linear import Linear

_COMPLEXTORCH = "complextorch.nn.modules.activation."
_TORCHCOMPLEX = "torchcomplex.nn.modules.activation."
_TORCHCVNN = "torchcvnn.nn.modules.activation."

TORCHCVNN_MODRELU = _TORCHCVNN + "modReLU"

Matcher = Callable[[Any], Formula | None]

#: torch's real modules, as applied to each part.
_REAL: dict[type, Matcher] = {
    torch.nn.ReLU: lambda m: Formula("relu"),
    torch.nn.LeakyReLU: lambda m: Formula("leaky_relu", (float(m.negative_slope),)),
    torch.nn.GELU: lambda m: Formula("gelu") if m.approximate == "none" else None,
    torch.nn.Tanh: lambda m: Formula("split_tanh"),
    torch.nn.Sigmoid: lambda m: Formula("split_sigmoid"),
    torch.nn.Softshrink: lambda m: Formula("softshrink", (float(m.lambd),)),
}


def split_formula(real: Any, imag: Any) -> Formula | None:
    """For one real module on each part."""
    kind = type(real)
    if type(imag) is not kind or "forward" in real.__dict__ or "forward" in imag.__dict__:
        return None
    if kind is torch.nn.PReLU:
        return Formula("prelu", (), torch.complex(real.weight, imag.weight))
    if kind not in _REAL:
        return None
    formula = _REAL[kind](real)
    return formula if formula == _REAL[kind](imag) else None


def _modrelu(bias: Tensor) -> Formula:
    return Formula("modrelu", (), bias.reshape(-1))


def _polar(module: Any) -> Formula | None:
    is_modrelu = type(module.activation_mag).__name__ == "_modReLU"
    plain = is_modrelu and module.activation_phase is None
    return _modrelu(module.activation_mag.bias) if plain else None


# Left out as other functions: complextorch's zReLU keeps the boundary; its AdaptiveModReLU and
# torchcomplex's CmodReLU work along axis 1; torchcomplex's Tanh and Sigmoid are its own formulas.
FORMULAS: dict[str, Matcher] = {
    class_name(torch.nn.Tanh): lambda m: Formula("tanh"),
    "complexPyTorch.complexLayers.ComplexReLU": lambda m: Formula("relu"),
    _COMPLEXTORCH + "split_type_A.GeneralizedSplitActivation": (
        lambda m: split_formula(m.activation_r, m.activation_i)
    ),
    _COMPLEXTORCH + "split_type_B.GeneralizedPolarActivation": _polar,
    _COMPLEXTORCH + "fully_complex.CVCardiod": lambda m: Formula("cardioid"),
    _COMPLEXTORCH + "fully_complex.Mod": lambda m: Formula("abs"),
    _TORCHCOMPLEX + "CReLU": lambda m: Formula("relu"),
    _TORCHCOMPLEX + "zReLU": lambda m: Formula("zrelu"),
    _TORCHCOMPLEX + "modReLU": lambda m: _modrelu(m.bias),
    _TORCHCOMPLEX + "CGELU": lambda m: Formula("gelu") if m.mode == "separate" else None,
    _TORCHCVNN + "IndependentRealImag": lambda m: split_formula(m.act_real, m.act_imag),
    _TORCHCVNN + "zReLU": lambda m: Formula("zrelu"),
    _TORCHCVNN + "Mod": lambda m: Formula("abs"),
    TORCHCVNN_MODRELU: lambda m: _modrelu(m.b),
    _TORCHCVNN + "Cardioid": lambda m: Formula("cardioid"),
}

PROBE = [0.7 + 0.4j, -1.3 + 0.2j, -0.1 - 2.1j, 3.2 - 0.9j, 0.05 + 0.02j, 1.5, -0.6, 0.8j, -1.1j]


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
    matcher = FORMULAS.get(behaves_as(module))
    formula = matcher(module) if matcher else None
    if formula is None:
        raise Unsafe(f"{name} is not known to be one of our activations")
    if formula.parameter is None:
        activation = ours.from_unpacked(*formula)
    elif formula.name == "modrelu":
        activation = BorrowedModReLU(module, next(iter(module.state_dict())))
    else:
        raise Unsafe(f"the parameters of {name} would get other keys")
    # With a bias, only cancellation gives 0, and there rounding picks the phase in any case.
    if behaves_as(module) == TORCHCVNN_MODRELU and (
        layer.bias is None or layer.bias.is_meta or not layer.bias.detach().all()
    ):
        raise Unsafe("torchcvnn's modReLU is b at 0, ours is 0, and a zero bias lets 0 through")
    probe = torch.tensor(PROBE, dtype=layer.weight.dtype, device=layer.weight.device)
    confirm_same(module.forward, activation.forward, probe, name)
    return activation
