"""Fit an image with a Gabor network (WIRE): first in plain torch, then with fused layers."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from matplotlib import cbook
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from torch import Tensor, nn

import cplx_kernels as ck

OMEGA, SCALE = 10.0, 5.0


class PlainWire(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        sizes = [(2, width), (width, width), (width, width), (width, 3)]
        self.layers = nn.ModuleList(nn.Linear(*size, dtype=torch.complex64) for size in sizes)

    def forward(self, points: Tensor) -> Tensor:
        z = points.to(torch.complex64)
        for layer in self.layers[:-1]:
            z = layer(z)
            z = torch.exp(1j * OMEGA * z - (SCALE * z).abs().square())
        return self.layers[-1](z).real


def fused_wire(width: int) -> nn.Module:
    """The same network, and from the same seed the same weights."""
    return nn.Sequential(
        ck.nn.Linear(2, width, activation=ck.nn.Gabor(OMEGA, SCALE)),  # takes real points
        ck.nn.Linear(width, width, activation=ck.nn.Gabor(OMEGA, SCALE)),
        ck.nn.Linear(width, width, activation=ck.nn.Gabor(OMEGA, SCALE)),
        ck.nn.Linear(width, 3, activation="real"),
    )


def fit(
    models: dict[str, nn.Module], image: Tensor, steps: int, batch: int
) -> dict[str, tuple[Tensor, float]]:
    """Each model's picture and training seconds. They take turns, so that noise hits both alike."""
    axis = torch.linspace(-1, 1, len(image))
    points, colours = torch.cartesian_prod(axis, axis), image.reshape(-1, 3)
    # Both get the same optimizer, so that the times compare the layers.
    optimizers = {name: ck.optim.Adam(model.parameters()) for name, model in models.items()}
    seconds = dict.fromkeys(models, 0.0)
    for step in range(steps):
        rows = torch.randperm(len(points))[:batch]
        for name, model in models.items():
            optimizers[name].param_groups[0]["lr"] = 5e-3 * (1 - step / steps)
            start = time.perf_counter()
            optimizers[name].zero_grad()
            nn.functional.mse_loss(model(points[rows]), colours[rows]).backward()
            optimizers[name].step()
            seconds[name] += time.perf_counter() - start
    with torch.no_grad():
        return {name: (m(points).view_as(image), seconds[name]) for name, m in models.items()}


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    portrait = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    parser.add_argument("--image", default=portrait, help="default: matplotlib's sample portrait")
    parser.add_argument("--size", type=int, default=128, help="pixels a side")
    parser.add_argument("--width", type=int, default=181)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch", type=int, default=4096)
    parser.add_argument("--plot", type=Path, default=Path("wire_image.png"))
    options = parser.parse_args(arguments)
    picture = ImageOps.exif_transpose(Image.open(options.image)).convert("RGB")
    image = torch.tensor(np.array(ImageOps.fit(picture, (options.size, options.size)))) / 255

    models = {}
    for name, build in (("torch", PlainWire), ("cplx_kernels", fused_wire)):
        torch.manual_seed(0)
        models[name] = build(options.width)
    results = fit(models, image, options.steps, options.batch)

    psnr, panels = {}, {"target": image}
    for name, (fitted, seconds) in results.items():
        psnr[name] = -10 * (fitted - image).square().mean().log10().item()
        panels[caption := f"{name}: {psnr[name]:.1f} dB, {seconds:.1f} s"] = fitted
        print(caption)
    speed_up = results["torch"][1] / results["cplx_kernels"][1]
    print(f"speed-up: {speed_up:.2f}x on {ck.backend_for(image)}")

    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    for axes, (title, panel) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(panel.clamp(0, 1).numpy())
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(options.plot, dpi=90)
    return psnr


if __name__ == "__main__":
    main()
