"""Remove white noise from speech, with a small complex U-Net that masks the spectrogram.

The data are the Free Spoken Digit Dataset (Jakobovski/free-spoken-digit-dataset, CC BY-SA 4.0). In
alphabetical order, the last speaker is for the test and the one before for validation.
"""

import argparse
import time
from pathlib import Path

import torch
from matplotlib.figure import Figure
from scipy.io import wavfile
from side_by_side import compare_steps
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

import cplx_kernels as ck

RATE, FRAME, HOP = 8000, 256, 128
BATCH, CLIP = 16, 4096
WINDOW = torch.hann_window(FRAME).sqrt()


def load(folder: Path) -> dict[str, list[Tensor]]:
    """Each speaker's recordings, scaled to a mean square of 1."""
    speakers: dict[str, list[Tensor]] = {}
    for path in sorted(folder.rglob("[0-9]_*_*.wav")):
        rate, samples = wavfile.read(path)
        if rate != RATE or samples.ndim != 1:
            raise SystemExit(f"{path} must have one channel at {RATE} Hz")
        speech = torch.tensor(samples, dtype=torch.float32)
        speakers.setdefault(path.name.split("_")[1], []).append(
            (speech - speech.mean()) / speech.std()
        )
    return dict(sorted(speakers.items()))


def split(
    folder: Path, parser: argparse.ArgumentParser
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """The clips to train on, and the recordings of the validation speaker and the test speaker."""
    speakers = load(folder)
    if len(speakers) < 3:
        parser.error(f"{folder} must hold the recordings of at least three speakers")
    *heard, validation, test = speakers.values()
    clips = torch.stack([pad(x, (0, CLIP - len(x))) for recordings in heard for x in recordings])
    return clips, validation, test


def with_noise(speech: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """At 0 dB: the noise has a mean square of 1 too."""
    return speech + torch.randn(speech.shape, generator=generator)


def stft(signal: Tensor) -> Tensor:
    """(..., 129, 8 k + 1), so that three halvings can be undone. The noise has |z|^2 of 1 in it."""
    padded = pad(signal, (0, -signal.shape[-1] % (8 * HOP)))
    return torch.stft(padded, FRAME, HOP, window=WINDOW, return_complex=True) / WINDOW.norm()


def masked(noisy: Tensor, mask_of: nn.Module) -> Tensor:
    z = stft(noisy)
    signal = torch.istft(z * mask_of(z) * WINDOW.norm(), FRAME, HOP, window=WINDOW)
    return signal[..., : noisy.shape[-1]]


def si_sdr(estimate: Tensor, speech: Tensor) -> Tensor:
    """The scale-invariant signal-to-distortion ratio, in dB."""
    target = speech * (estimate * speech).sum(-1, True) / speech.square().sum(-1, True)
    return 20 * (target.norm(dim=-1) / (estimate - target).norm(dim=-1)).log10()


class UNet(nn.Module):
    """(N, frequencies, frames) -> a complex mask of that shape, whose modulus is below 1."""

    def __init__(self, width: int) -> None:
        super().__init__()

        def stage(convolution: type, inputs: int, outputs: int) -> nn.Module:
            layer = convolution(inputs, outputs, (5, 3), stride=2, padding=(2, 1), bias=False)
            return nn.Sequential(layer, ck.nn.BatchNorm2d(outputs, activation="leaky_relu"))

        down, up = ck.nn.Conv2d, ck.nn.ConvTranspose2d
        sizes = [(2, width), (width, 2 * width), (2 * width, 2 * width)]
        self.down = nn.ModuleList(stage(down, *size) for size in sizes)
        self.up = nn.ModuleList([stage(up, 2 * width, 2 * width), stage(up, 4 * width, width)])
        self.last = up(2 * width, 1, (5, 3), stride=2, padding=(2, 1))
        self.direct = down(2, 1, 3, padding=1, bias=False)
        # The mask starts as a constant. A random one would scramble the phases.
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.direct.weight)
        nn.init.constant_(self.last.bias, 0.2)
        self.to(memory_format=torch.channels_last)

    def forward(self, spectrogram: Tensor) -> Tensor:
        # Most of a mask follows from the level, which is hard to learn from parts of random phase.
        z, skips = torch.stack([spectrogram, spectrogram.abs().log1p()], 1), []
        for stage in self.down:
            skips.append(z)
            z = stage(z)
        for stage in self.up:
            z = torch.cat([stage(z), skips.pop()], 1)
        z = (self.last(z) + self.direct(skips.pop()))[:, 0]
        return z * (1 + z.real**2 + z.imag**2).rsqrt()


class Wiener(nn.Module):
    """The usual baseline: a Wiener gain, from a decision-directed estimate of each bin's SNR.

    It is told the noise's true power, which is 1.
    """

    def __init__(self, smoothing: float) -> None:
        super().__init__()
        self.smoothing = smoothing

    def forward(self, spectrogram: Tensor) -> Tensor:
        gains, previous = [], torch.zeros(spectrogram.shape[:-1])
        for power in spectrogram.abs().square().unbind(-1):
            snr = torch.lerp((power - 1).relu(), previous, self.smoothing)
            gains.append(snr / (1 + snr))
            previous = gains[-1].square() * power
        return torch.stack(gains, -1)


def loss_on(model: nn.Module, speech: Tensor) -> Tensor:
    return -si_sdr(masked(with_noise(speech), model), speech).mean()


def fit(model: nn.Module, clips: Tensor, epochs: int) -> None:
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(clips)).split(BATCH)]
    optimizer = ck.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=len(batches))
    for rows in batches:
        optimizer.zero_grad()
        loss_on(model, clips[rows]).backward()
        optimizer.step()
        schedule.step()


@torch.no_grad()
def gain_db(model: nn.Module, recordings: list[Tensor]) -> float:
    """The mean SI-SDR that a model gains on whole recordings. Every model hears the same noise."""
    generator, gains = torch.Generator().manual_seed(0), []
    recordings = sorted(recordings, key=len)
    for first in range(0, len(recordings), BATCH):
        clean = recordings[first : first + BATCH]
        noisy = [with_noise(speech, generator) for speech in clean]
        cleaned = masked(pad_sequence(noisy, batch_first=True), model.eval())
        for speech, before, after in zip(clean, noisy, cleaned, strict=True):
            gains.append(si_sdr(after[: len(speech)], speech) - si_sdr(before, speech))
    return torch.stack(gains).mean().item()


@torch.no_grad()
def plot(models: dict[str, nn.Module], speech: Tensor, path: Path) -> None:
    noisy = with_noise(speech[None])
    signals = {"noisy": noisy, **{name: masked(noisy, model) for name, model in models.items()}}
    titled = {f"{name}, {si_sdr(x, speech).item():.1f} dB": x[0] for name, x in signals.items()}
    figure = Figure(figsize=(8, 2.6), layout="constrained")
    panels = figure.subplots(1, len(titled) + 1, sharey=True)
    for axes, (title, signal) in zip(panels, {"clean": speech, **titled}.items(), strict=True):
        level = 20 * stft(signal)[:, : len(speech) // HOP + 1].abs().log10()
        extent = 0, len(speech) / RATE, 0, RATE / 2000
        axes.imshow(level, "magma", origin="lower", aspect="auto", extent=extent, vmin=-30, vmax=20)
        axes.set(title=title, xlabel="time (s)")
    panels[0].set_ylabel("frequency (kHz)")
    figure.savefig(path, dpi=90)


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds files such as 7_jackson_32.wav")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--width", type=int, default=8, help="channels of the first stage")
    parser.add_argument("--turns", type=int, default=10, help="timed steps of each network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("speech_unet.png"))
    options = parser.parse_args(arguments)
    clips, validation, test = split(options.folder, parser)
    torch.manual_seed(options.seed)
    model, start = UNet(options.width), time.perf_counter()
    fit(model, clips, options.epochs)
    print(f"trained in {time.perf_counter() - start:.0f} s")

    filters = [Wiener(smoothing) for smoothing in (0.8, 0.9, 0.95, 0.98)]
    wiener = max(filters, key=lambda each: gain_db(each, validation))
    models, gains = {"Wiener": wiener, "U-Net": model}, {}
    for name, each in models.items():
        on_validation, gains[name] = gain_db(each, validation), gain_db(each, test)
        print(
            f"SI-SDR gained, {name}: validation {on_validation:.2f} dB, test {gains[name]:.2f} dB"
        )
    plot(models, test[0], options.plot)
    compare_steps(model, lambda network: loss_on(network, clips[:BATCH]), options.turns)
    return gains


if __name__ == "__main__":
    main()
