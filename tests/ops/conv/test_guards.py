"""Tiles keep the bound on each single output, on operands that would break it without a guard."""

import pytest
import torch
import torch.nn.functional as F

import cplx_kernels as ck
from tests.ops.conv.definitions import channels_last, exact, ours
from tests.ops.conv.routes import taking
from tests.oracle import assert_close, randn, widen

SIZE, CHANNELS = 36, 24
ROW, COLUMN = torch.meshgrid(torch.arange(SIZE), torch.arange(SIZE), indexing="ij")
HOLE = (ROW > 12) & (ROW < 21) & (COLUMN > 8) & (COLUMN < 19)
ONE_CHANNEL = (torch.arange(CHANNELS) == 5)[:, None, None]


def with_gradients(function, x, weight, grad, **options):
    leaves = [t.detach().requires_grad_() for t in (x, weight)]
    y = function(*leaves, **options)
    return y.detach(), *torch.autograd.grad(y, leaves, grad.to(y.dtype))


def worst_errors(x, weight, grad, precision="highest", **options):
    """Of the output and of both gradients, each element over its own sum of the terms' moduli."""
    found = with_gradients(ours, x, weight, grad, precision=precision, **options)
    wide = [widen(t) for t in (x, weight, grad)]
    expected = with_gradients(exact, *wide, **options)
    real = F.conv_transpose2d if options.pop("transposed", False) else F.conv2d
    sums = with_gradients(real, *(t.abs() for t in wide), **options)
    return [
        ((a - b).abs() / total.clamp(min=1e-300)).max()
        for a, b, total in zip(found, expected, sums, strict=True)
    ]


def k_space(x):
    blob = torch.exp(-((ROW - 17) ** 2 + (COLUMN - 20) ** 2) / 80)
    return torch.fft.fftshift(torch.fft.fft2(blob * (x[..., :1, :1] + 1e-4 * x)), (-2, -1))


def one_tap(w):
    return w * torch.tensor([[0, 0, 0], [0, 1, 0], [0, 0, 0]])


#: From a random input, weight and output's gradient, the three to test.
OPERANDS = {
    "quiet pixels": lambda x, w, g: (
        x * torch.where(HOLE, 1e-4, 1),
        w,
        g * torch.where(HOLE, 1e-3, 1),
    ),
    "one loud pixel": lambda x, w, g: (x * (1 + 1e5 * (ROW * COLUMN == 49)), w, g),
    "a masked region": lambda x, w, g: (x * ~HOLE, w, g * ~HOLE),
    "inpainting": lambda x, w, g: (x * ~HOLE, w, g * HOLE),
    "checkerboards": lambda x, w, g: (x * ((ROW + COLUMN) % 2 + 1e-5), w, g * ((ROW + COLUMN) % 2)),
    "k-space": lambda x, w, g: (k_space(x), w, k_space(g)),
    "heavy tails": lambda x, w, g: (x * (3 * x[:, :1].real).exp(), w, g * (5 * g.real).exp()),
    "sparse pixels": lambda x, w, g: (x * (x.real > 2), w, g * (g.real > 2)),
    "one tap": lambda x, w, g: (x * (1 + 1e4 * (COLUMN % 5 == 0)), one_tap(w), g),
    "one row of one tap": lambda x, w, g: (
        x * (1 + 1e4 * (COLUMN == 7)),
        torch.where(ONE_CHANNEL[..., None], one_tap(w), w),
        g,
    ),
    "a loud channel that is ignored": lambda x, w, g: (
        x * torch.where(ONE_CHANNEL, 1e3, torch.where(HOLE, 1e-4, 1)),
        w * torch.where(ONE_CHANNEL, 1e-9, 1),
        g,
    ),
    "equal channels": lambda x, w, g: (
        (x[:, :1] * torch.where(HOLE, 0.004, 1)).expand_as(x),
        torch.full_like(w, 0.3 + 0.7j),
        torch.ones_like(g) * (1 + 2j),
    ),
    "tiny pixels": lambda x, w, g: (x * torch.where(HOLE, 1e-28, 1e-24), w, g * ~HOLE),
    "huge pixels": lambda x, w, g: (x * torch.where(HOLE, 5e37, 1), w * 1e-3, g * 1e-4),
}


def made(name):
    x, weight = randn(2, CHANNELS, SIZE, SIZE), randn(CHANNELS, CHANNELS, 3, 3)
    return OPERANDS[name](x, weight, torch.randn_like(x))


@pytest.mark.parametrize("name", OPERANDS)
@pytest.mark.parametrize("last", [False, True], ids=["first", "last"])
def test_each_element_keeps_its_bound(simd, name, last):
    x, weight, grad = made(name)
    with taking("tiled") as counts:
        errors = worst_errors(channels_last(x) if last else x, weight, grad, padding=1)
    assert max(errors) <= 1e-5
    assert counts["resummed"] or counts["refused"]


@pytest.mark.parametrize("name", ["quiet pixels", "a masked region", "one loud pixel"])
@pytest.mark.parametrize("options", [{"stride": 2}, {"stride": (2, 1), "dilation": (1, 2)}])
def test_doubtful_pixels_of_strided_layers_are_summed_again(simd, name, options):
    x, _, grad = made(name)
    weight, options = randn(CHANNELS, CHANNELS // 2, 5, 4), options | {"groups": 2}
    for transposed in (False, True):
        size = ours(x, weight, transposed=transposed, **options).shape[2:]
        resized = torch.complex(*(F.interpolate(part, size) for part in (grad.real, grad.imag)))
        with taking("tiled") as counts:
            assert max(worst_errors(x, weight, resized, transposed=transposed, **options)) <= 1e-5
        assert counts["tiled"] > counts["resummed"] > 0


def test_high_skips_the_guard_on_magnitudes(simd):
    x, weight, grad = made("inpainting")
    with taking("tiled") as counts:
        assert min(worst_errors(x, weight, grad, "high", padding=1)) > 1e-5
    assert counts == {"tiled": 2 * x.numel() + weight.numel()}


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("precision", ["highest", "high"])
def test_a_bad_pixel_costs_only_its_tiles(simd, bad, precision):
    x, weight = randn(4, CHANNELS, SIZE, SIZE), randn(CHANNELS, CHANNELS, 3, 3)
    expected, reads = (
        exact(x, weight),
        torch.zeros(4, CHANNELS, SIZE - 2, SIZE - 2, dtype=torch.bool),
    )
    x[1, 3, 14, 20], reads[1, :, 12:15, 18:21] = bad, True
    with taking("tiled") as counts:
        y = ours(x, weight, precision=precision)
    assert counts["tiled"] > counts["resummed"] > 0
    assert torch.equal(y.isfinite(), ~reads)
    assert_close(y[~reads], expected[~reads])


@pytest.mark.parametrize("everywhere", [True, False])
def test_small_parts_are_kept(simd, everywhere):
    def flattened(z, where):
        return torch.where(where | everywhere, torch.complex(z.real, z.imag * 1e-6), z)

    x, grad = (flattened(randn(2, CHANNELS, SIZE, SIZE), ONE_CHANNEL) for _ in range(2))
    weight = flattened(randn(CHANNELS, CHANNELS, 3, 3), torch.tensor(False))
    with taking("tiled") as counts:
        found = with_gradients(ours, x, weight, grad, padding=1)
    expected = with_gradients(exact, *map(widen, (x, weight, grad)), padding=1)
    for a, b in zip(found, expected, strict=True):
        assert_close(a.imag, b.imag)
    assert_close(found[2].imag[5, 5], expected[2].imag[5, 5])
    assert bool(counts["tiled"]) != everywhere


def test_the_operands_of_a_trained_model():
    """It learns to take noise out of chirps, whose spectrograms are mostly quiet."""

    def spectrograms():
        time = torch.linspace(0, 1, 1024)
        chirps = torch.sin(600 * torch.rand(4, 1) * time + 900 * torch.rand(4, 1) * time**2)
        signals = torch.cat([chirps + 0.03 * torch.randn(4, 1024), chirps])
        window = torch.hann_window(64)
        return torch.stft(signals, 64, 32, window=window, return_complex=True)[:, None].chunk(2)

    sizes = [(1, 24, "relu"), (24, 24, None), (24, 1, None)]
    first, middle, last = (ck.nn.Conv2d(a, b, 3, padding=1, activation=f) for a, b, f in sizes)
    optimizer = ck.optim.Adam(torch.nn.ModuleList([first, middle, last]).parameters(), lr=0.01)
    for _ in range(20):
        noisy, clean = spectrograms()
        optimizer.zero_grad()
        z = middle(x := first(noisy))
        z.retain_grad()
        (last(ck.nn.CReLU()(z)) - clean).abs().square().mean().backward()
        optimizer.step()
    with taking("tiled") as counts:
        assert max(worst_errors(x, middle.weight, z.grad, padding=1)) <= 1e-5
    assert counts["tiled"] > 2 * counts["resummed"]
