"""Models of torch's own complex layers, each with a batch. They need no other library."""

from functools import partial

import torch
from torch import Tensor, nn

Conv = partial(nn.Conv2d, dtype=torch.complex64)
Linear = partial(nn.Linear, dtype=torch.complex64)


class SplitReLU(nn.Module):
    def forward(self, z: Tensor) -> Tensor:
        return torch.complex(z.real.relu(), z.imag.relu())


def mlp(width: int = 1024, batch: int = 4096) -> tuple[nn.Module, Tensor]:
    hidden = [layer for _ in range(3) for layer in (Linear(width, width), nn.Tanh())]
    x = 0.3 * torch.randn(batch, width, dtype=torch.complex64)  # clear of tanh's poles
    return nn.Sequential(*hidden, Linear(width, 10)), x


def cnn(batch: int = 64) -> tuple[nn.Module, Tensor]:
    """A thin stem, then stages of a strided, a depthwise and a pointwise layer."""
    layers = [Conv(1, 16, 3, padding=1), SplitReLU()]
    for width in (32, 64, 128):
        layers += [Conv(width // 2, width, 3, 2, 1), SplitReLU()]
        layers += [Conv(width, width, 3, 1, 1, groups=width), Conv(width, width, 1), SplitReLU()]
    model = nn.Sequential(*layers, nn.Flatten(), Linear(128 * 8 * 8, 10))
    return model, torch.randn(batch, 1, 64, 64, dtype=torch.complex64)


class Level(nn.Module):
    """Of a U-Net: down, through the deeper levels and up again, beside a skip connection."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        deeper = Level(2 * width, depth - 1) if depth > 1 else Conv(2 * width, 2 * width, 3, 1, 1)
        up = nn.ConvTranspose2d(2 * width, width, 4, 2, 1, dtype=torch.complex64)
        down = Conv(width, 2 * width, 4, 2, 1)
        self.inner = nn.Sequential(down, SplitReLU(), deeper, SplitReLU(), up, SplitReLU())
        self.join = Conv(2 * width, width, 3, padding=1)

    def forward(self, z: Tensor) -> Tensor:
        return self.join(torch.cat([z, self.inner(z)], 1))


def unet(batch: int = 4) -> tuple[nn.Module, Tensor]:
    model = nn.Sequential(Conv(1, 16, 3, padding=1), Level(16, 3), SplitReLU(), Conv(16, 1, 1))
    return model, torch.randn(batch, 1, 128, 128, dtype=torch.complex64)


MODELS = {"torch-mlp": mlp, "torch-cnn": cnn, "torch-unet": unet}
