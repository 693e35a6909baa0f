"""Draws each activation on the complex plane: `python scripts/plot_activations.py FILE.png`."""

import math
import sys

import torch
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels.nn.activations import as_module

REACH, POINTS = 2.5, 160
#: Settings under which these show their shape at this reach.
SHOWN_WITH = {
    "leaky_relu": (ck.nn.LeakyReLU(0.2), "slope 0.2"),
    "modrelu": (ck.nn.ModReLU(bias=-1), "b = -1"),
    "prelu": (ck.nn.PReLU(), "slopes 0.25"),
    "gabor": (ck.nn.Gabor(2, 0.9), "omega 2, scale 0.9"),
}


@torch.no_grad()
def main(path: str) -> None:
    axis = torch.linspace(-REACH, REACH, POINTS)
    plane = torch.complex(axis[None, :], axis[:, None])
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    panels = figure.subplots(3, math.ceil(len(ACTIVATIONS) / 3), sharex=True, sharey=True)
    for name, panel in zip(ACTIVATIONS, panels.flat, strict=False):
        activation, note = SHOWN_WITH.get(name, (name, ""))
        y = as_module(activation)(plane).to(torch.complex64)
        brightness = y.abs() / (y.abs() + 0.5)
        hue = y.angle() / (2 * math.pi) % 1
        colours = torch.stack([hue, torch.full_like(hue, 0.85), brightness], -1)
        panel.imshow(hsv_to_rgb(colours.numpy()), origin="lower", extent=(-REACH, REACH) * 2)
        panel.set_title(f"{name} ({note})" if note else name, fontsize=8)
        panel.set(xticks=[-2, 0, 2], yticks=[-2, 0, 2])
    figure.supxlabel("Re z")
    figure.supylabel("Im z")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1])
