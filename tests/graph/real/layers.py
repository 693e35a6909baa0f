"""Each layer of `ck.nn`: its name, its arguments, and its inputs' shapes past the batch."""

ROW, LINE, IMAGE, VOLUME = (4,), (4, 6), (4, 6, 5), (4, 3, 4, 3)
BY_AXES = {1: LINE, 2: IMAGE, 3: VOLUME}
FIRST = {"batch_first": True}
UP = {"stride": 2, "padding": 1, "output_padding": 1, "groups": 2}

FAMILIES = {
    "products": [
        ("Linear", (6, 3), {"activation": "tanh"}, LINE),
        ("GroupedLinear", (4, 6, 3), {"activation": "relu"}, LINE),
        ("Conv1d", (4, 2, 4), {"padding": "same"}, LINE),
        ("Conv2d", (4, 6, 3), {"stride": 2, "padding": 1, "padding_mode": "reflect"}, IMAGE),
        ("Conv3d", (4, 2, 2), {"groups": 2, "bias": False, "dilation": (1, 2, 1)}, VOLUME),
        *((f"ConvTranspose{n}d", (4, 2, 3), UP, shape) for n, shape in BY_AXES.items()),
        ("Embedding", (5, 3), {}, "indices"),
        ("MultiheadAttention", (6, 2), FIRST, LINE, LINE, LINE),
        ("MSELoss", (), {}, ROW, ROW),
    ],
    "norms": [
        ("BatchNorm1d", (4,), {"activation": "relu"}, ROW),
        ("BatchNorm2d", (4,), {"whiten": False}, IMAGE),
        ("BatchNorm3d", (4,), {"affine": False}, VOLUME),
        ("SyncBatchNorm", (4,), {}, LINE),
        ("InstanceNorm1d", (4,), {"affine": True}, LINE),
        ("InstanceNorm2d", (4,), {"track_running_stats": True}, IMAGE),
        ("InstanceNorm3d", (4,), {"whiten": False}, VOLUME),
        ("GroupNorm", (2, 4), {}, IMAGE),
        ("LayerNorm", ([6, 5],), {}, IMAGE),
        ("RMSNorm", (6,), {}, LINE),
        ("TransformerEncoderLayer", (6, 2, 8), FIRST, LINE),
    ],
    "spectral": [
        ("SpectralConv1d", (4, 3, 2), {"complex_data": True}, LINE),
        ("SpectralConv2d", (4, 3, (2, 1)), {}, "field"),
        ("SpectralConv3d", (4, 2, 1), {"complex_data": True, "bias": False}, VOLUME),
    ],
    "pools": [
        *((f"MaxPool{n}d", (2,), {"ceil_mode": n == 2}, shape) for n, shape in BY_AXES.items()),
        *((f"AvgPool{n}d", (2,), {}, shape) for n, shape in BY_AXES.items()),
        ("AdaptiveAvgPool1d", (3,), {}, LINE),
        ("AdaptiveAvgPool2d", (1,), {}, IMAGE),
        ("AdaptiveAvgPool3d", ((1, 2, 3),), {}, VOLUME),
        ("Upsample", (), {"scale_factor": 2, "mode": "bilinear"}, IMAGE),
        ("Dropout", (), {}, ROW),
        *((f"Dropout{n}d", (), {}, shape) for n, shape in BY_AXES.items()),
    ],
    "recurrent": [
        ("RNN", (6, 3), {**FIRST, "bidirectional": True, "bias": False}, LINE),
        ("RNN", (6, 3), {**FIRST, "nonlinearity": "relu"}, LINE),
        ("GRU", (6, 3, 2), {**FIRST, "bidirectional": True}, LINE),
        ("LSTM", (6, 3), FIRST, LINE),
        ("LSTM", (6, 3), {**FIRST, "proj_size": 2}, LINE),
        ("RNNCell", (4, 4), {}, ROW, ROW),
        ("GRUCell", (4, 4), {}, ROW, ROW),
        ("LSTMCell", (4, 3), {}, ROW),
        ("LRU", (6, 4), {}, LINE, ROW),
    ],
    "activations": [
        *(
            (name, (), {}, ROW)
            for name in """
            Abs Abs2 CReLU Cardioid GELU Gaussian Identity LeakyReLU LogCosh Lorentzian OddRational
            Real SiLU Sin Softshrink SplitSigmoid SplitTanh Tanh ZReLU
            """.split()  # noqa: SIM905
        ),
        ("Gabor", (2.0, 0.5), {"learnable": True}, ROW),
        ("ModReLU", (4, -0.5), {"dim": 1}, LINE),
        ("PReLU", (4,), {}, LINE),
    ],
}
