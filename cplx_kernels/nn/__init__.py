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
from cplx_kernels.nn.batchnorm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from cplx_kernels.nn.dropout import Dropout
from cplx_kernels.nn.linear import GroupedLinear, Linear
from cplx_kernels.nn.loss import MSELoss
from cplx_kernels.nn.normalization import GroupNorm, LayerNorm, RMSNorm

__all__ = [
    "GELU",
    "Abs",
    "Abs2",
    "Activation",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "CReLU",
    "Cardioid",
    "Dropout",
    "Gabor",
    "Gaussian",
    "GroupNorm",
    "GroupedLinear",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "Lorentzian",
    "MSELoss",
    "ModReLU",
    "OddRational",
    "RMSNorm",
    "Real",
    "Softshrink",
    "SplitSigmoid",
    "SplitTanh",
    "Tanh",
    "ZReLU",
]
