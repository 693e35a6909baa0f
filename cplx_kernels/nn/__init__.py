"""Complex layers and activations."""

from cplx_kernels.activations import Activation
from cplx_kernels.nn.activations import (
    GELU,
    Abs,
    Abs2,
    Cardioid,
    CReLU,
    Gabor,
    Gaussian,
    Identity,
    LeakyReLU,
    Lorentzian,
    ModReLU,
    OddRational,
    Real,
    Softshrink,
    SplitSigmoid,
    SplitTanh,
    Tanh,
    ZReLU,
)
from cplx_kernels.nn.linear import GroupedLinear, Linear

__all__ = [
    "GELU",
    "Abs",
    "Abs2",
    "Activation",
    "CReLU",
    "Cardioid",
    "Gabor",
    "Gaussian",
    "GroupedLinear",
    "Identity",
    "LeakyReLU",
    "Linear",
    "Lorentzian",
    "ModReLU",
    "OddRational",
    "Real",
    "Softshrink",
    "SplitSigmoid",
    "SplitTanh",
    "Tanh",
    "ZReLU",
]
