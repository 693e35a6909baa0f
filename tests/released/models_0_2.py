"""The models whose files are kept, written against the interface of 0.2.0."""

import torch
from torch import nn

import cplx_kernels as ck

COMPARE = ["compare", "--k", "0", "--width", "4", "--epochs", "1", "--seeds", "2"]
COMPARE += ["--device", "cpu"]


class AllLayers(nn.Module):
    """Each layer that 0.2.0 added, on a view of one (batch, 4, 4) input. Returns every output."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(self._with_axes(axes) for axes in (1, 2, 3))
        self.layers[0] += [
            ck.nn.GroupNorm(2, 4, activation=ck.nn.PReLU(4)),
            ck.nn.LayerNorm(4, whiten=False),
            ck.nn.LayerNorm((4, 4), activation="sin"),
            ck.nn.RMSNorm(4, activation=ck.nn.ModReLU(4, -0.1)),
            ck.nn.SyncBatchNorm(4, momentum=None),
            ck.nn.Upsample(scale_factor=2, mode="linear"),
            ck.nn.PReLU(4),
            ck.nn.Sin(),
            ck.nn.LogCosh(),
            ck.nn.Gabor(1.5, 0.5, learnable=True),
        ]
        self.attention = ck.nn.MultiheadAttention(4, 2, add_bias_kv=True, batch_first=True)

    @staticmethod
    def _with_axes(axes):
        def layer(name, *arguments, **options):
            return getattr(ck.nn, f"{name}{axes}d")(*arguments, **options)

        return nn.ModuleList(
            [
                layer("Conv", 4, 2, 2, padding=1, groups=2, activation="split_tanh"),
                layer("ConvTranspose", 4, 1, 2, stride=2, activation=ck.nn.ModReLU(bias=-0.1)),
                layer("BatchNorm", 4, whiten=axes != 3, activation="relu"),
                layer("MaxPool", 2, padding=1),
                layer("AvgPool", 1, 2),
                layer("AdaptiveAvgPool", 1),
                layer("Dropout", 0.0),
            ]
        )

    def forward(self, x):
        views = x, x.unflatten(2, (2, 2)), x.unflatten(2, (1, 2, 2))
        pairs = zip(self.layers, views, strict=True)
        outputs = [layer(view) for layers, view in pairs for layer in layers]
        return [*outputs, *self.attention(x, x, x), self.attention(x, x, x, need_weights=False)[0]]


def run_all(model, x):
    return model(x)


def accelerated():
    """(batch, 4, 4) to (batch, 3), from torch's own layers."""
    return ck.accelerate(
        nn.Sequential(
            nn.Conv1d(4, 2, 3, padding=1, dtype=torch.complex64),
            ck.nn.ModReLU(2, -0.1, dim=1),
            nn.ConvTranspose1d(2, 2, 2, dtype=torch.complex64),
            nn.Flatten(),
            nn.Linear(10, 3, dtype=torch.complex64),
            nn.Tanh(),
        ),
        precision="highest",
    )


def traced():
    """A pickle of a traced model imports the functions that its nodes call."""
    return torch.fx.symbolic_trace(
        nn.Sequential(
            ck.nn.Conv1d(4, 4, 3, padding=1),
            ck.nn.CReLU(),
            ck.nn.GroupNorm(2, 4),
            ck.nn.Dropout(0.0),
            ck.nn.MaxPool1d(2),
            ck.nn.Linear(2, 3, activation="tanh"),
        )
    )


def functions():
    """A pickle names each function that it holds by the module that defined it."""
    names = [name for name in ck.__all__ if callable(getattr(ck, name))]
    return {name: getattr(ck, name) for name in names}
