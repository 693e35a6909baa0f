"""Classify MNIST digits from their Fourier transforms, with a complex residual network.

The network follows Deep Complex Networks (Trabelsi and co-authors, 2018): each block runs whitening
batch norm, split ReLU and a complex convolution, twice.

MNIST is by LeCun and Cortes (CC BY-SA 3.0).
"""

import argparse
import time
from pathlib import Path

import torch
from matplotlib.figure import Figure
from side_by_side import compare_steps
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import cplx_kernels as ck
from cplx_mlp import data

BATCH = 128


class Residual(nn.Sequential):
    def __init__(self, channels: int) -> None:
        super().__init__()
        for _ in range(2):
            self.append(ck.nn.BatchNorm2d(channels, activation="relu"))
            self.append(ck.nn.Conv2d(channels, channels, 3, padding=1, bias=False))

    def forward(self, z: Tensor) -> Tensor:
        return z + super().forward(z)


def network(width: int) -> nn.Module:
    # Each place in a spectrum means something of its own, so the last layer sees them all, where a
    # network for pictures would average over them.
    return nn.Sequential(
        ck.nn.Conv2d(1, width, 3, stride=2, padding=1, bias=False),
        Residual(width),
        ck.nn.Conv2d(width, 2 * width, 3, stride=2, padding=1, bias=False),
        Residual(2 * width),
        ck.nn.BatchNorm2d(2 * width, activation="relu"),
        nn.Flatten(),
        ck.nn.Linear(2 * width * 7 * 7, 10),
        ck.nn.Real(),
    ).to(memory_format=torch.channels_last)


def spectra(pixels: Tensor) -> Tensor:
    """(n, 1, 28, 28), with the picture's middle as the origin and frequency 0 in the middle."""
    images = torch.fft.ifftshift(pixels.view(-1, 1, 28, 28) / 255, (2, 3))
    return torch.fft.fftshift(torch.fft.fft2(images, norm="ortho"), (2, 3))


def fit(model: nn.Module, pixels: Tensor, labels: Tensor, epochs: int) -> list[float]:
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(pixels)).split(BATCH)]
    optimizer = ck.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=len(batches))
    losses = []
    for rows in batches:
        optimizer.zero_grad()
        loss = cross_entropy(model(spectra(pixels[rows])), labels[rows])
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


@torch.no_grad()
def predict(model: nn.Module, pixels: Tensor) -> Tensor:
    return torch.cat([model.eval()(spectra(batch)).argmax(1) for batch in pixels.split(BATCH)])


def plot(pixels: Tensor, predicted: Tensor, losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(5, 3))
    grid = left.subplots(3, len(pixels), subplot_kw={"xticks": [], "yticks": []})
    for column, image, z, digit in zip(grid.T, pixels, spectra(pixels), predicted, strict=True):
        column[0].imshow(image.view(28, 28), cmap="gray_r")
        column[0].set_title(f"says {digit}", fontsize="medium")
        column[1].imshow(z[0].abs().log1p(), cmap="magma")
        column[2].imshow(z[0].angle(), cmap="twilight")
    for axes, label in zip(grid[:, 0], ("not shown to it", "modulus", "phase"), strict=True):
        axes.set_ylabel(label, fontsize="small")
    axes = right.subplots()
    axes.semilogy(losses, linewidth=0.7)
    axes.set(xlabel="step", ylabel="training loss")
    figure.savefig(path, dpi=90)


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data-dir", type=Path, default=data.DEFAULT_DIR, help="MNIST is kept here"
    )
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--width", type=int, default=16, help="channels of the first block")
    parser.add_argument("--samples", type=int, help="use only this many of each split")
    parser.add_argument("--turns", type=int, default=10, help="timed steps of each network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("fourier_mnist.png"))
    options = parser.parse_args(arguments)
    mnist = data.load("mnist", options.data_dir)
    train, validation, test = (
        (split.x[: options.samples], split.y[: options.samples])
        for split in (mnist.train, mnist.validation, mnist.test)
    )
    torch.manual_seed(options.seed)
    model, start = network(options.width), time.perf_counter()
    losses = fit(model, *train, options.epochs)
    print(f"trained in {time.perf_counter() - start:.0f} s")

    accuracy = {}
    for name, (pixels, labels) in {"validation": validation, "test": test}.items():
        accuracy[name] = (predict(model, pixels) == labels).double().mean().item()
        print(f"{name} accuracy: {accuracy[name]:.4f}")
    plot(test[0][:5], predict(model, test[0][:5]), losses, options.plot)
    z, labels = spectra(train[0][:BATCH]), train[1][:BATCH]
    compare_steps(model, lambda network: cross_entropy(network(z), labels), options.turns)
    return accuracy


if __name__ == "__main__":
    main()
