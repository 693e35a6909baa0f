"""The spectral layer of a Fourier neural operator, with torch.einsum and with modewise_linear."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

import cplx_kernels as ck


class SpectralConv(nn.Module):
    """Mixes channels in the lowest modes of a 2-D field, and drops the other modes."""

    def __init__(self, channels: int, modes: int) -> None:
        super().__init__()
        shape = (channels, channels, modes, modes + 1)
        self.modes = modes
        self.positive = nn.Parameter(torch.randn(shape, dtype=torch.complex64) / channels**0.5)
        self.negative = nn.Parameter(torch.randn(shape, dtype=torch.complex64) / channels**0.5)

    def mix(self, x: Tensor, weight: Tensor) -> Tensor:
        return torch.einsum("bixy,ioxy->boxy", x, weight)

    def forward(self, field: Tensor) -> Tensor:
        spectrum, m = torch.fft.rfft2(field), self.modes
        mixed = torch.zeros_like(spectrum)
        mixed[..., :m, : m + 1] = self.mix(spectrum[..., :m, : m + 1], self.positive)
        mixed[..., -m:, : m + 1] = self.mix(spectrum[..., -m:, : m + 1], self.negative)
        return torch.fft.irfft2(mixed, s=field.shape[-2:])


class FusedSpectralConv(SpectralConv):
    def mix(self, x: Tensor, weight: Tensor) -> Tensor:
        return ck.modewise_linear(x, weight)  # the only line that changes


def whole(layer: SpectralConv, x: Tensor) -> Tensor:
    return layer(x)


def product(layer: SpectralConv, x: Tensor) -> Tensor:
    return layer.mix(x[..., : layer.modes, : layer.modes + 1], layer.positive)


def compare(
    run: Callable[[SpectralConv, Tensor], Tensor], layers: list[SpectralConv], x: Tensor, turns: int
) -> list[float]:
    """Median milliseconds of forward plus backward for each layer, once their results agree."""
    x = x.detach().requires_grad_()
    grad = torch.randn_like(run(layers[0], x), memory_format=torch.contiguous_format)

    def step(layer: SpectralConv) -> tuple[Tensor, ...]:
        y = run(layer, x)
        y.backward(grad)
        results = (y, x.grad, layer.positive.grad)
        x.grad = None
        layer.zero_grad()
        return results

    torch.testing.assert_close(*map(step, layers), rtol=1e-4, atol=1e-4)
    times: list[list[float]] = [[] for _ in layers]
    for _ in range(turns):
        for layer, samples in zip(layers, times, strict=True):
            start = time.perf_counter()
            step(layer)
            samples.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(samples) for samples in times]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--channels", type=int, default=64)
    parser.add_argument("--grid", type=int, default=64, help="points a side")
    parser.add_argument("--modes", type=int, default=16, help="kept in each direction")
    parser.add_argument("--turns", type=int, default=21)
    options = parser.parse_args(arguments)
    if 2 * options.modes > options.grid:
        parser.error(f"a grid of {options.grid} has only {options.grid // 2} modes a direction")

    torch.manual_seed(0)
    layers = [kind(options.channels, options.modes) for kind in (SpectralConv, FusedSpectralConv)]
    layers[1].load_state_dict(layers[0].state_dict())
    field = torch.randn(options.batch, options.channels, options.grid, options.grid)
    print(f"forward plus backward on {ck.backend_for(field)}")
    spectrum = torch.fft.rfft2(field, norm="ortho")
    for name, run, x in (("product", product, spectrum), ("whole layer", whole, field)):
        before, after = compare(run, layers, x, options.turns)
        print(f"{name}: {before:.1f} ms before, {after:.1f} ms after, {before / after:.2f}x")


if __name__ == "__main__":
    main()
