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
from cplx_kernels.nn.dropout import Dropout
from cplx_kernels.nn.linear import GroupedLinear, Linear
from cplx_kernels.nn.loss import MSELoss

__all__ = [
    "GELU",
    "Abs",
    "Abs2",
    "Activation",
    "CReLU",
    "Cardioid",
    "Dropout",
    "Gabor",
    "Gaussian",
    "GroupedLinear",
    "Identity",
    "LeakyReLU",
    "Linear",
    "Lorentzian",
    "MSELoss",
    "ModReLU",
    "OddRational",
    "Real",
    "Softshrink",
    "SplitSigmoid",
    "SplitTanh",
    "Tanh",
    "ZReLU",
]
