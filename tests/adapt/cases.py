"""Modules that `accelerate` takes: the class, its arguments and options, and an input's shape."""

import pytest
import torch
from torch import nn

ROWS, LINE, IMAGE, VOLUME = (7, 4), (3, 4, 9), (3, 4, 7, 6), (2, 4, 4, 5, 4)
C64 = {"dtype": torch.complex64}
STRIDED = {"stride": 2, "padding": 1, "groups": 2}
UP = {**STRIDED, "output_padding": 1}

PRODUCTS = [
    ("torch.Linear", (4, 6), C64, ROWS),
    ("torch.Conv1d", (4, 6, 4), {**C64, "padding": "same", "padding_mode": "circular"}, LINE),
    ("torch.Conv2d", (4, 6, (3, 2)), {**C64, **STRIDED, "dilation": 2}, IMAGE),
    ("torch.Conv2d", (4, 4, 3), {**C64, "padding": 2, "padding_mode": "reflect"}, IMAGE),
    ("torch.Conv3d", (4, 2, 2), {**C64, "bias": False, "padding": "valid"}, VOLUME),
    ("torch.ConvTranspose1d", (4, 6, 3), {**C64, "padding": 3}, LINE),
    ("torch.ConvTranspose2d", (4, 6, 3), {**C64, **UP}, IMAGE),
    ("torch.ConvTranspose3d", (4, 2, 2), C64, VOLUME),
    ("complexPyTorch.ComplexLinear", (4, 6), {}, ROWS),
    ("complexPyTorch.ComplexConv2d", (4, 6, 3), STRIDED, IMAGE),
    ("complexPyTorch.ComplexConvTranspose2d", (4, 6, 3), {**UP, "bias": False}, IMAGE),
    ("complextorch.Linear", (4, 6), {}, ROWS),
    ("complextorch.Conv1d", (4, 6, 3), STRIDED, LINE),
    ("complextorch.ConvTranspose2d", (4, 6, 3), UP, IMAGE),
    ("complextorch.gauss.Linear", (4, 6), {}, ROWS),
    ("complextorch.gauss.Conv2d", (4, 6, 3), STRIDED, IMAGE),
    ("complextorch.gauss.ConvTranspose1d", (4, 6, 3), {**UP, "bias": False}, LINE),
    ("torchcomplex.Linear", (4, 6), {}, ROWS),
    ("torchcomplex.Linear", (4, 6), {"complex_weights": False}, ROWS),
    ("torchcomplex.Conv1d", (4, 6, 3), {"padding": 1, "padding_mode": "circular"}, LINE),
    ("torchcomplex.Conv2d", (4, 6, 3), {**STRIDED, "complex_weights": False}, IMAGE),
    ("torchcomplex.ConvTranspose2d", (4, 6, 3), UP, IMAGE),
    ("torchcvnn.ConvTranspose2d", (4, 6, 3), UP, IMAGE),
    ("asteroid.complex_nn.ComplexConv2d", (4, 6, (5, 2), (2, 1), (2, 0)), {}, IMAGE),
    ("asteroid.complex_nn.ComplexConvTranspose2d", (4, 1, 3), {"stride": 2}, IMAGE),
    ("asteroid.complex_nn.ComplexMultiplicationWrapper", (nn.Linear, 4, 6), {}, ROWS),
    ("neuralop.layers.complex.ComplexValued", (nn.Conv1d(4, 6, 3),), {}, LINE),
]
EPS = {"eps": 0.3}
BATCH_NORMS = [
    ("torchcvnn.BatchNorm1d", (4,), {**EPS, "momentum": 0.4}, ROWS),
    ("torchcvnn.BatchNorm2d", (4,), {}, IMAGE),
    ("torchcvnn.BatchNorm2d", (4,), {"track_running_stats": False}, IMAGE),
    ("complextorch.BatchNorm1d", (4,), {**EPS, "momentum": None}, LINE),
    ("complextorch.BatchNorm2d", (4,), {"affine": False}, IMAGE),
    ("complextorch.BatchNorm3d", (4,), {"track_running_stats": False}, VOLUME),
    ("complextorch.NaiveBatchNorm2d", (4,), EPS, IMAGE),
    ("complexPyTorch.ComplexBatchNorm1d", (4,), {**EPS, "affine": False}, ROWS),
    ("complexPyTorch.ComplexBatchNorm2d", (4,), {**EPS, "momentum": None}, IMAGE),
    ("complexPyTorch.NaiveComplexBatchNorm1d", (4,), {"affine": False}, LINE),
    ("torchcomplex.BatchNorm2d", (4,), EPS, IMAGE),
    ("torchcomplex.BatchNorm1d", (4,), {**EPS, "naive": True}, LINE),
    ("torchcomplex.BatchNorm2d", (4,), {"naive": True, "complex_weights": False}, IMAGE),
    ("asteroid.complex_nn.OnReIm", (nn.BatchNorm2d, 4), {**EPS, "momentum": None}, IMAGE),
]
OTHERS = [
    ("complextorch.LayerNorm", ([7, 6],), EPS, IMAGE),
    ("complextorch.GroupNorm", (2, 4), EPS, IMAGE),
    ("complextorch.RMSNorm", (9,), EPS, LINE),
    ("torchcomplex.modules.layernorm.LayerNorm", (4,), EPS, ROWS),
    ("torchcvnn.AvgPool2d", (3, 2, 1), {"count_include_pad": False}, IMAGE),
    ("torchcvnn.AdaptiveAvgPool2d", (3,), {}, IMAGE),
    ("complextorch.AvgPool1d", (2,), {"ceil_mode": True}, LINE),
    ("complextorch.AdaptiveAvgPool3d", ((2, None, 3),), {}, VOLUME),
    ("complextorch.MagMaxPool2d", (3, 2, 1), {}, IMAGE),
    ("complexPyTorch.ComplexMaxPool2d", (2,), {"ceil_mode": True}, IMAGE),
    ("torchcomplex.AvgPool2d", ((2, 3),), {"divisor_override": 5}, IMAGE),
    ("torchcomplex.AdaptiveAvgPool1d", (4,), {}, LINE),
    ("torchcvnn.modReLU", (), {}, IMAGE),
]
ACTIVATIONS = [
    ("complexPyTorch.ComplexReLU", (), {}),
    ("complextorch.CReLU", (False,), {}),
    ("complextorch.CPReLU", (), {}),
    ("complextorch.CTanh", (), {}),
    ("complextorch.CVCardiod", (), {}),
    ("complextorch.modReLU", (-0.3,), {}),
    ("complextorch.modReLU", (0.3, True), {}),
    ("torchcomplex.CReLU", (), {}),
    ("torchcomplex.modReLU", (), {}),
    ("torchcomplex.zReLU", (), {}),
    ("torchcvnn.Cardioid", (), {}),
    ("torchcvnn.CGELU", (), {}),
    ("torchcvnn.CSigmoid", (), {}),
    ("torchcvnn.Mod", (), {}),
    ("asteroid.complex_nn.OnReIm", (nn.LeakyReLU, 0.2), {}),
    ("asteroid.complex_nn.OnReIm", (nn.PReLU, 4), {}),
]


AXES = {1: LINE, 2: IMAGE, 3: VOLUME}
BLOCK = "asteroid.masknn.convolutional.DCUNetComplex{}Block"
NEURALOP = "neuralop.layers."
#: The other rows of the table of adapters. An input that is real says so first.
REST = [
    *[
        (f"{library}.{kind}{n}d", (4, 2, 2) if "Conv" in kind else (2,), {}, AXES[n])
        for library, kind, axes in [
            ("complextorch", "Conv", (2, 3)),
            ("complextorch", "ConvTranspose", (1, 3)),
            ("complextorch", "AvgPool", (2, 3)),
            ("complextorch", "AdaptiveAvgPool", (1, 2)),
            ("complextorch", "MagMaxPool", (1, 3)),
            ("torchcomplex", "Conv", (3,)),
            ("torchcomplex", "ConvTranspose", (1, 3)),
            ("torchcomplex", "AvgPool", (1, 3)),
            ("torchcomplex", "AdaptiveAvgPool", (2, 3)),
        ]
        for n in axes
    ],
    ("complexPyTorch.NaiveComplexBatchNorm2d", (4,), {}, IMAGE),
    ("complextorch.Mod", (), {}, IMAGE),
    ("torchcomplex.modules.activation.CGELU", (), {}, IMAGE),
    ("torchcvnn.zReLU", (), {}, IMAGE),
    ("asteroid.complex_nn.ComplexSingleRNN", ("LSTM", 9, 3), {}, LINE),
    (BLOCK.format("Encoder"), (4, 3, 3, 2, 1), {}, IMAGE),
    (BLOCK.format("Decoder"), (4, 3, 3, 2, 1), {}, IMAGE),
    (NEURALOP + "channel_mlp.ChannelMLP", (4,), {}, ("real", *IMAGE)),
    (NEURALOP + "skip_connections.Flattened1dConv", (4, 3, 1), {}, ("real", *IMAGE)),
    (NEURALOP + "spectral_convolution.SpectralConv", (4, 2, (4, 4)), {}, ("real", *IMAGE)),
    (NEURALOP + "fno_block.FNOBlocks", (4, 4, (4, 4)), {"complex_data": True}, IMAGE),
    ("wire.ComplexGaborLayer", (4, 6, 2.0, 1.5, False), {}, ROWS),
]
EVERY = [*PRODUCTS, *BATCH_NORMS, *OTHERS, *[(*row, IMAGE) for row in ACTIVATIONS], *REST]


def cases(rows):
    return pytest.mark.parametrize("case", rows, ids=[row[0] for row in rows])
