"""Train a causal speech enhancer, export it to ONNX, and stream a recording frame by frame.

The data and the split are those of speech_unet.py. It needs `pip install 'cplx-kernels[onnx]'`.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from speech_unet import FRAME, fit, gain_db, split, stft, with_noise
from torch import Tensor, nn

import cplx_kernels as ck

BINS, MEMORY = FRAME // 2 + 1, 64
State = tuple[Tensor, Tensor]


class Enhancer(nn.Module):
    """(N, frames, BINS) and a state -> a complex mask of that shape, and the next state.

    The convolutions run along frequency alone, so only the LSTM looks back, and nothing ahead.
    """

    def __init__(self, width: int = 8) -> None:
        super().__init__()

        def stage(convolution: type, inputs: int, outputs: int) -> nn.Module:
            layer = convolution(inputs, outputs, 5, stride=2, padding=2, bias=False)
            return nn.Sequential(layer, ck.nn.BatchNorm1d(outputs, activation="leaky_relu"))

        down, up = ck.nn.Conv1d, ck.nn.ConvTranspose1d
        sizes = [(2, width), (width, 2 * width), (2 * width, 2 * width)]
        features = 2 * width * (BINS // 8 + 1)
        self.down = nn.ModuleList(stage(down, *size) for size in sizes)
        self.lstm = ck.nn.LSTM(features, MEMORY, batch_first=True)
        self.back = ck.nn.Linear(MEMORY, features)
        self.up = nn.ModuleList([stage(up, 2 * width, 2 * width), stage(up, 4 * width, width)])
        self.last = up(2 * width, 1, 5, stride=2, padding=2)
        self.direct = down(2, 1, 3, padding=1, bias=False)
        # The mask starts as a constant. A random one would scramble the phases.
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.direct.weight)
        nn.init.constant_(self.last.bias, 0.2)

    def forward(self, frames: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        spectra = frames.flatten(0, 1)
        z, skips = torch.stack([spectra, spectra.abs().log1p()], 1), []
        for stage in self.down:
            skips.append(z)
            z = stage(z)
        remembered, state = self.lstm(z.reshape(*frames.shape[:2], -1), state)
        z = z + self.back(remembered).reshape(z.shape)
        for stage in self.up:
            z = torch.cat([stage(z), skips.pop()], 1)
        z = (self.last(z) + self.direct(skips.pop())).reshape(frames.shape)
        return z * (1 + z.real**2 + z.imag**2).rsqrt(), state


class Offline(nn.Module):
    """The enhancer on whole spectrograms of shape (N, BINS, frames), for training."""

    def __init__(self, enhancer: Enhancer) -> None:
        super().__init__()
        self.enhancer = enhancer

    def forward(self, spectrogram: Tensor) -> Tensor:
        return self.enhancer(spectrogram.mT)[0].mT


def one_frame() -> tuple[Tensor, State]:
    h, c = torch.randn(2, 1, 1, MEMORY, dtype=torch.complex64)
    return torch.randn(1, 1, BINS, dtype=torch.complex64), (h, c)


def export(enhancer: Enhancer, path: Path) -> None:
    program = ck.to_real(enhancer.eval(), one_frame())
    torch.onnx.export(
        program, f=path, input_names=["frame", "h", "c"], external_data=False, verbose=False
    )


def stream(path: Path, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Each complex64 frame, enhanced. This needs neither torch nor cplx_kernels."""
    session = onnxruntime.InferenceSession(path)
    h = c = np.zeros((1, 1, MEMORY, 2), np.float32)
    for frame in frames:
        pairs = frame.view(np.float32).reshape(1, 1, BINS, 2)
        mask, h, c = session.run(None, {"frame": pairs, "h": h, "c": c})
        yield frame * mask.view(np.complex64).ravel()


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds files such as 7_jackson_32.wav")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("enhancer.onnx"))
    options = parser.parse_args(arguments)
    clips, validation, test = split(options.folder, parser)
    torch.manual_seed(options.seed)
    model = Offline(Enhancer())
    fit(model, clips, options.epochs)
    on_validation, gain = gain_db(model, validation), gain_db(model, test)
    print(f"SI-SDR gained: validation {on_validation:.2f} dB, test {gain:.2f} dB")

    export(model.enhancer, options.out)
    z = stft(with_noise(test[0]))
    streamed = np.stack(list(stream(options.out, z.T.contiguous().numpy())), 1)
    with torch.no_grad():
        offline = (z * model(z[None])[0]).numpy()
    error = float(abs(streamed - offline).max() / abs(offline).max())
    print(f"{z.shape[1]} frames from {options.out} differ from torch's by at most {error:.0e}")
    return {"gain": gain, "error": error}


if __name__ == "__main__":
    main()
