"""Complex layers and activations."""

from cplx_kernels._ops.activation.fusion import Activation
from cplx_kernels.nn import activations, functional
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
from cplx_kernels.nn.embedding import Embedding
from cplx_kernels.nn.instancenorm import InstanceNorm1d, InstanceNorm2d, InstanceNorm3d
from cplx_kernels.nn.linear import GroupedLinear, Linear
from cplx_kernels.nn.loss import MSELoss
from cplx_kernels.nn.lru import LRU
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
from cplx_kernels.nn.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from cplx_kernels.nn.spectral import SpectralConv1d, SpectralConv2d, SpectralConv3d
from cplx_kernels.nn.sync_batchnorm import SyncBatchNorm
from cplx_kernels.nn.transformer import TransformerEncoderLayer

__all__ = [
    "GRU",
    "LRU",
    "LSTM",
    "RNN",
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
    "Embedding",
    "GRUCell",
    "GroupNorm",
    "GroupedLinear",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LSTMCell",
    "LayerNorm",
    "Linear",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MultiheadAttention",
    "RMSNorm",
    "RNNCell",
    "SpectralConv1d",
    "SpectralConv2d",
    "SpectralConv3d",
    "SyncBatchNorm",
    "TransformerEncoderLayer",
    "Upsample",
    "functional",
]
__all__ += activations.__all__  # type: ignore[attr-defined]
