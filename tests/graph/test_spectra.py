"""Transforms are cut to the modes that matter, however the model picks them."""

import pytest
import torch
import torch.nn.functional as F
from torch import fft

from tests.graph.programs import assert_same, complex_, raised, real, rewrites


def cuts(function, *arguments):
    return [text for text in rewrites(function, *arguments) if "cut" in text]


def corners(x, low, high):
    spectrum = fft.rfft2(x)
    out = torch.zeros(*x.shape[:3], x.size(-1) // 2 + 1, dtype=spectrum.dtype)
    out[:, :, :3, :4] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, :3, :4], low)
    out[:, :, -3:, :4] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, -3:, :4], high)
    return fft.irfft2(out, s=x.shape[-2:])


def test_two_corners_also_where_they_overlap():
    weights, notes = (complex_(4, 4, 3, 4), complex_(4, 4, 3, 4)), []
    compiled = raised(corners, notes, dynamic=True)
    for grid in ((32, 33), (21, 18), (5, 16), (4, 6)):
        assert_same(compiled, corners, (real(8, 4, *grid), *weights))
    assert [note.text for note in notes if "cut" in note.text][:2] == [
        "rfft2, cut to 6 of 32 x 4 of 17 modes",
        "irfft2, cut to 6 of 32 x 4 of 17 modes",
    ]


def shifted(x):
    spectrum = fft.fftshift(fft.fftn(x, dim=(-2, -1), norm="forward"), dim=(-2, -1))
    out = spectrum.new_zeros(x.shape)
    out[..., 13:19, 14:18] += spectrum[..., 13:19, 14:18]
    return fft.ifftn(fft.ifftshift(out, dim=(-2, -1)), s=(40, 31), norm="forward")


def channels_last(x):
    spectrum = fft.rfft2(x.real, dim=(1, 2), norm="ortho").reshape(9, 31, 17, 1, 1)
    re, im = torch.zeros(2, *spectrum.shape, dtype=torch.float64).unbind()
    re, im = torch.zeros_like(re), torch.zeros_like(im)
    re[:, :, :5], im[:, :, :5] = spectrum[:, :, :5].imag, spectrum[:, :, :5].real
    out = torch.view_as_complex(F.softshrink(torch.stack([re, im], -1), 0.1))
    return fft.irfft2(out.reshape(9, 31, 17), s=(31, 33), dim=(1, 2), norm="ortho")


def padded(x):
    low = fft.rfft(x.imag, n=40)[..., :4]
    return fft.irfft(F.pad(low, (0, 17))), fft.irfft(low, 36)


def nyquist(x):
    out = torch.zeros(9, 31, 17, dtype=x.dtype)
    out[..., :2], out[..., -2:] = x[..., :2], fft.fft(x, n=20)[..., -2:]
    return fft.irfft(out)


@pytest.mark.parametrize(
    ("way", "count"), [(shifted, 2), (channels_last, 2), (padded, 3), (nyquist, 2)]
)
def test_ways_to_pick_modes(way, count):
    assert len(cuts(way, complex_(9, 31, 33))) == count


def test_short_transforms_along_outer_axes_become_products():
    def function(x, z):
        there = fft.rfft2(x, dim=(1, 2), norm="ortho")
        return fft.irfft2(there * there, s=(7, 10), dim=(1, 2)), fft.ifft(z, 12, 1), fft.fft(x)

    texts = rewrites(function, real(4, 7, 10, 32), complex_(4, 14, 200))
    assert texts == [f"{name}, by products" for name in ("rfft2", "irfft2", "ifft")]


def test_near_misses():
    def function(x):
        read, strided, flat = fft.fft(x), fft.fft(x + 1), fft.fft(x + 2)
        ones, shifted, late, viewed = (torch.zeros_like(x) for _ in range(4))
        for out in (ones, shifted, late, viewed):
            out[..., :2] = x[..., :2]
        ones[0] = 1
        late[..., torch.tensor([20])] = 1j
        viewed.view(-1)[30:60] = 2
        spectra = ones, shifted + 1, late, viewed, F.pad(x[..., :2], (0, 31), value=1.0)
        picked = read[..., :2], read.sum(), strided[..., ::8], flat.flatten(1)[:, :40]
        return *picked, *(fft.ifft(spectrum) for spectrum in spectra)

    assert not cuts(function, complex_(9, 31, 33))
