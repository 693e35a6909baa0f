"""Complex layers and activations."""

from cplx_kernels._ops.activation.fusion import Activation
from cplx_kernels.nn import activations
from cplx_kernels.nn.activations import *  # noqa: F403
from cplx_kernels.nn.attention import MultiheadAttention
from cplx_kernels.nn.batchnorm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from cplx_kernels.nn.channel_dropout import Dropout1d, Dropout2d, Dropout3d
from cplx_kernels.nn.conv import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from cplx_kernels.nn.dropout import Dropout
from cplx_kernels.nn.linear import GroupedLinear, Linear
from cplx_kernels.nn.loss import MSELoss
from cplx_kernels.nn.normalization import GroupNorm, LayerNorm, RMSNorm
from cplx_kernels.nn.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
    Upsample,
)
from cplx_kernels.nn.sync_batchnorm import SyncBatchNorm

__all__ = [
    "Activation",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "GroupNorm",
    "GroupedLinear",
    "LayerNorm",
    "Linear",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MultiheadAttention",
    "RMSNorm",
    "SyncBatchNorm",
    "Upsample",
]
__all__ += activations.__all__  # type: ignore[attr-defined]
