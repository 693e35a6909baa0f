"""Solve the Helmholtz equation with a complex PINN: in plain torch, and with fused layers."""

import argparse
import itertools
import math
import time
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

import cplx_kernels as ck

#: Where the wave comes from. It lies outside the square [-1, 1]^2 that the equation is solved on.
SOURCE = torch.tensor([-1.8, 0.6])


def exact(points: Tensor, k: float) -> Tensor:
    """The outgoing wave of a point source: the Hankel function H0(k r), scaled to a size of 1."""
    kr = k * (points - SOURCE).norm(dim=-1).double()
    wave = torch.complex(torch.special.bessel_j0(kr), torch.special.bessel_y0(kr))
    return (wave * math.sqrt(k * math.pi / 2)).to(torch.complex64)


class PlainNetwork(nn.Module):
    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        pairs = itertools.pairwise(sizes)
        self.layers = nn.ModuleList(nn.Linear(*pair, dtype=torch.complex64) for pair in pairs)

    def forward(self, points: Tensor) -> Tensor:
        z = points.to(torch.complex64)
        for layer in self.layers[:-1]:
            z = torch.sin(layer(z))
        return self.layers[-1](z)


def fused_network(sizes: list[int]) -> nn.Module:
    """The same network, and from the same seed the same weights."""
    *hidden, last = itertools.pairwise(sizes)
    layers = [ck.nn.Linear(*pair, activation="sin") for pair in hidden]
    return nn.Sequential(*layers, ck.nn.Linear(*last))


@torch.no_grad()
def start_as_waves(model: nn.Module, k: float) -> None:
    """Make the first layer plane waves of about the right length, and every layer nearly real."""
    next(model.parameters()).mul_(1.5 * k)
    for parameter in model.parameters():
        parameter.imag.mul_(0.1)  # sin grows exponentially off the real axis


def laplacian(u: Tensor, points: Tensor) -> Tensor:
    """Of a complex u at real points, part by part."""

    def gradient(values: Tensor) -> Tensor:
        return torch.autograd.grad(values.sum(), points, create_graph=True)[0]

    slopes = gradient(u.real), gradient(u.imag)
    return torch.complex(*(gradient(s[:, 0])[:, 0] + gradient(s[:, 1])[:, 1] for s in slopes))


def loss(model: nn.Module, inside: Tensor, edge: Tensor, k: float) -> Tensor:
    """The residual of laplacian(u) + k^2 u = 0, and the miss of the wave's values on the edge."""
    inside = inside.detach().requires_grad_()
    u = model(inside)[:, 0]
    residual = laplacian(u, inside) / k**2 + u
    miss = model(edge)[:, 0] - exact(edge, k)
    return torch.view_as_real(residual).square().mean() + torch.view_as_real(miss).square().mean()


def train(models: dict[str, nn.Module], k: float, steps: int, batch: int) -> dict[str, float]:
    """Each model's training seconds. They take turns, so that noise hits both alike."""
    optimizers = {name: ck.optim.Adam(model.parameters()) for name, model in models.items()}
    seconds = dict.fromkeys(models, 0.0)
    for step in range(steps):
        inside, edge = 2 * torch.rand(batch, 2) - 1, torch.randn(batch // 4, 2)
        edge /= edge.abs().amax(1, keepdim=True)
        for name, model in models.items():
            rate = 5e-3 * min(1, (step + 1) / 30) * (1 - step / steps)
            optimizers[name].param_groups[0]["lr"] = rate
            start = time.perf_counter()
            optimizers[name].zero_grad()
            loss(model, inside, edge, k).backward(inputs=list(model.parameters()))
            optimizers[name].step()
            seconds[name] += time.perf_counter() - start
    return seconds


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wavenumber", type=float, default=4.0)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--plot", type=Path, default=Path("helmholtz_pinn.png"))
    options = parser.parse_args(arguments)

    models = {}
    for name, build in (("torch", PlainNetwork), ("cplx_kernels", fused_network)):
        torch.manual_seed(0)
        models[name] = build([2, *[options.width] * 3, 1])
        start_as_waves(models[name], options.wavenumber)
    seconds = train(models, options.wavenumber, options.steps, options.batch)

    axis = torch.linspace(-1, 1, 101)
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)
    wave = exact(grid, options.wavenumber)
    with torch.no_grad():
        fits = {name: model(grid)[..., 0] for name, model in models.items()}
    errors = {name: float((fit - wave).norm() / wave.norm()) for name, fit in fits.items()}
    for name, error in errors.items():
        print(f"{name}: relative error {error:.4f}, {seconds[name]:.1f} s")
    print(f"speed-up: {seconds['torch'] / seconds['cplx_kernels']:.2f}x on {ck.backend_for(wave)}")

    figure = Figure(figsize=(9, 2.7), layout="constrained")
    ours, size = fits["cplx_kernels"], float(wave.abs().max())
    signed = {"cmap": "RdBu", "vmin": -size, "vmax": size}
    panels = {
        "exact, real part": (wave.real, signed),
        "network, real part": (ours.real, signed),
        "modulus of the error": ((ours - wave).abs(), {"vmin": 0}),
    }
    for axes, (title, (values, style)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        figure.colorbar(axes.imshow(values.numpy(), origin="lower", extent=(-1, 1) * 2, **style))
        axes.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1])
        axes.set_title(title, fontsize=10)
    figure.savefig(options.plot, dpi=90)
    return errors


if __name__ == "__main__":
    main()
