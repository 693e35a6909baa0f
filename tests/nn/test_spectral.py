import itertools

import pytest
import torch

import cplx_kernels as ck
from tests.oracle import assert_matches, randn


def definition(layer, x, sizes):
    """Whole FFTs, and a product for each frequency that both grids have."""
    grid, real = x.shape[2:], not layer.complex_data
    dims = list(range(2, x.dim()))
    spectrum = torch.fft.fftn(x, dim=dims, norm="forward")
    mixed = spectrum.new_zeros(len(x), layer.out_channels, *sizes)
    kept = [[*range(m), *range(-m, 0)] for m in layer.modes]
    for place in itertools.product(*map(range, layer.weight.shape[2:])):
        k = [frequencies[i] for frequencies, i in zip(kept, place, strict=True)]
        if all(
            -(min(n) // 2) <= f < (min(n) + 1) // 2 for f, *n in zip(k, grid, sizes, strict=True)
        ):
            mixed[..., *k] = spectrum[..., *k] @ layer.weight[..., *place]
    inverse = torch.fft.irfftn if real else torch.fft.ifftn
    return inverse(mixed, sizes, dims, "forward") + layer.bias.view(-1, *[1] * len(dims))


@pytest.mark.parametrize("complex_data", [False, True])
@pytest.mark.parametrize(
    ("modes", "grid", "sizes"),
    [
        ((3,), (16,), None),
        ((3,), (301,), (12,)),
        ((2, 3), (8, 9), None),
        ((4, 4), (5, 7), None),
        ((2, 3), (7, 12), (10, 9)),
        ((1, 2, 2), (4, 5, 6), None),
    ],
)
def test_values_and_gradients(hardware, modes, grid, sizes, complex_data):
    layer = getattr(ck.nn, f"SpectralConv{len(modes)}d")(3, 2, modes, complex_data=complex_data)
    torch.nn.init.normal_(layer.bias)
    x = randn(2, 3, *grid, real=not complex_data, device=hardware).requires_grad_()
    assert_matches(
        lambda layer, x: layer(x, sizes),
        lambda layer, x: definition(layer, x, sizes or grid),
        layer.to(hardware),
        x,
        limit=5e-6,
    )


def test_a_sample_needs_no_batch():
    layer, x = ck.nn.SpectralConv2d(3, 2, 2), torch.randn(3, 8, 8)
    torch.testing.assert_close(layer(x), layer(x[None])[0])


def test_bad_input_is_named():
    layer = ck.nn.SpectralConv2d(3, 2, 2)
    with pytest.raises((ValueError, RuntimeError), match=r"\[1, 4, 8, 8\]"):
        layer(torch.randn(1, 4, 8, 8))
    with pytest.raises(RuntimeError, match="complex_data"):
        layer(randn(1, 3, 8, 8))
    with pytest.raises(ValueError, match="modes"):
        ck.nn.SpectralConv2d(3, 2, 0)
