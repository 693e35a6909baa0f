"""Other people's models, unmodified, each with a batch. A library is imported when it is needed."""

from collections.abc import Callable
from unittest import mock

import torch
from torch import Tensor, nn

Built = tuple[nn.Module, Tensor]


def mnist_cnn(widths: tuple[int, ...] = (16, 16, 32, 32), batch: int = 64) -> Built:
    """The classifier of torchcvnn's MNIST example, with batch norm."""
    import torchcvnn.nn as c_nn

    layers: list[nn.Module] = []
    for before, width in zip((1, *widths), widths, strict=False):
        for channels in (before, width):
            conv = nn.Conv2d(channels, width, 3, padding=1, dtype=torch.complex64)
            layers += [conv, c_nn.BatchNorm2d(width), c_nn.Cardioid()]
        layers.append(c_nn.AvgPool2d(2, 2))
    features = widths[-1] * (28 >> len(widths)) ** 2
    layers += [nn.Flatten(), nn.Linear(features, 128, dtype=torch.complex64), c_nn.Cardioid()]
    layers += [nn.Linear(128, 10, dtype=torch.complex64), c_nn.Mod()]
    return nn.Sequential(*layers), torch.randn(batch, 1, 28, 28, dtype=torch.complex64)


def dcunet(architecture: str = "DCUNet-10", samples: int = 16000, **options: object) -> Built:
    from asteroid.models import DCUNet

    return DCUNet(architecture, fix_length_mode="pad", **options), torch.randn(2, samples)


def dccrnet(architecture: str = "DCCRN-CL", samples: int = 16000, **options: object) -> Built:
    from asteroid.models import DCCRNet

    # asteroid gives its LSTM a numpy integer as the input size, which torch 2.14 refuses.
    plain = nn.LSTM
    with mock.patch("torch.nn.LSTM", lambda size, *args, **kw: plain(int(size), *args, **kw)):
        return DCCRNet(architecture, **options), torch.randn(2, samples)


def fno(channels: int = 64, modes: int = 32, grid: int = 64, complex_data: bool = False) -> Built:
    from neuralop.models import FNO

    model = FNO((modes, modes), 1, 1, hidden_channels=channels, complex_data=complex_data)
    dtype = torch.complex64 if complex_data else torch.float32
    return model, torch.randn(4, 1, grid, grid, dtype=dtype)


class ComplexGaborLayer(nn.Module):
    """A layer of WIRE (Saragadam et al., 2023), under the names that its authors' code uses."""

    def __init__(self, inputs: int, outputs: int, omega: float, scale: float, first: bool) -> None:
        super().__init__()
        self.omega_0 = nn.Parameter(torch.tensor([omega]), requires_grad=False)
        self.scale_0 = nn.Parameter(torch.tensor([scale]), requires_grad=False)
        self.linear = nn.Linear(inputs, outputs, dtype=torch.float32 if first else torch.complex64)

    def forward(self, input: Tensor) -> Tensor:
        z = self.linear(input)
        return torch.exp(1j * (self.omega_0 * z) - (self.scale_0 * z).abs().square())


class Wire(nn.Module):
    def __init__(self, width: int, hidden_layers: int, omega: float, scale: float) -> None:
        super().__init__()
        self.net = nn.Sequential(
            ComplexGaborLayer(2, width, omega, scale, first=True),
            *(ComplexGaborLayer(width, width, omega, scale, False) for _ in range(hidden_layers)),
            nn.Linear(width, 3, dtype=torch.complex64),
        )

    def forward(self, points: Tensor) -> Tensor:
        return self.net(points).real


def wire(width: int = 256, points: int = 8192, omega: float = 20.0, scale: float = 30.0) -> Built:
    return Wire(width, 2, omega, scale), 2 * torch.rand(points, 2) - 1


MODELS: dict[str, Callable[[], Built]] = {
    "mnist-cnn": mnist_cnn,
    "dcunet": dcunet,
    "dccrnet": dccrnet,
    "fno": fno,
    "fno-complex": lambda: fno(32, 16, complex_data=True),
    "wire": wire,
}
