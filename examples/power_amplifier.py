"""Model a measured power amplifier with a complex MLP on delay taps, and a recurrent network.

The data are OpenDPD's DPA_200MHz recordings (Wu, Gao and co-authors; Apache-2.0).
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator
from torch import Tensor

import cplx_kernels as ck

AHEAD = 3


def load(folder: Path, split: str, behind: int) -> tuple[Tensor, Tensor]:
    """Each row of taps holds the input around one sample; the target is that sample's output."""
    x, y = (
        np.loadtxt(folder / f"{split}_{side}.csv", np.float32, delimiter=",", skiprows=1)
        for side in ("input", "output")
    )
    signal = torch.nn.functional.pad(torch.view_as_complex(torch.tensor(x)), (behind, AHEAD))
    return signal.unfold(0, behind + 1 + AHEAD, 1), torch.view_as_complex(torch.tensor(y))[:, None]


def nmse_db(prediction: Tensor, target: Tensor) -> float:
    return 20 * ((prediction - target).norm() / target.norm()).log10().item()


def memory_polynomial(train: tuple[Tensor, Tensor], taps: Tensor, order: int) -> Tensor:
    """The usual baseline: least squares on x |x|^k for every tap x, with k below `order`."""

    def terms(x: Tensor) -> Tensor:
        return torch.cat([x * x.abs() ** k for k in range(order)], dim=1).to(torch.complex128)

    return terms(taps) @ torch.linalg.lstsq(terms(train[0]), train[1].to(torch.complex128)).solution


def fit(train: tuple[Tensor, Tensor], epochs: int, width: int = 32) -> torch.nn.Module:
    taps, target = train
    # An amplifier does not know the carrier's phase: turn the input, and the output turns with it.
    # Layers without a bias, and an activation that changes only the modulus, build that in.
    model = torch.nn.Sequential(
        ck.nn.Linear(taps.shape[1], width, bias=False, activation="odd_rational"),
        ck.nn.Linear(width, width, bias=False, activation=ck.nn.ModReLU(width, -0.1)),
        ck.nn.Linear(width, 1, bias=False),
    )
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(taps)).split(256)]
    return descend(model, batches, lambda rows: (model(taps[rows]), target[rows]))


class Recurrent(torch.nn.Module):
    """It sees only the newest sample, and keeps the past in its states. It has no bias either."""

    def __init__(self, states: int = 32, width: int = 16) -> None:
        super().__init__()
        self.first = ck.nn.LRU(1, states, width, r_max=0.9)
        self.last = ck.nn.LRU(width, states, 1, r_max=0.9)

    def forward(self, taps: Tensor) -> Tensor:
        """(..., steps, taps) to (..., steps, 1)."""
        return self.last(ck.nn.functional.odd_rational(self.first(taps[..., -1:])[0]))[0]


def fit_recurrent(train: tuple[Tensor, Tensor], steps: int) -> torch.nn.Module:
    """On windows of the recording, whose first steps only fill the states."""
    (taps, target), window, warm = train, torch.arange(192), 64
    model = Recurrent()
    batches = list(torch.randint(len(taps) - len(window), (steps, 8, 1)) + window)
    return descend(
        model, batches, lambda rows: (model(taps[rows])[:, warm:], target[rows][:, warm:])
    )


def descend(
    model: torch.nn.Module, batches: list[Tensor], pair: Callable[[Tensor], tuple[Tensor, Tensor]]
) -> torch.nn.Module:
    """`pair` gives a batch's prediction and its target."""
    optimizer = ck.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=len(batches))
    for rows in batches:
        optimizer.zero_grad()
        ck.nn.functional.mse_loss(*pair(rows)).backward()
        optimizer.step()
        schedule.step()
    return model.requires_grad_(False)


def plot(predictions: dict[str, Tensor], target: Tensor, path: Path) -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.psd(target[:, 0].numpy(), NFFT=256, Fs=800, color="black", label="measured output")
    for name, prediction in predictions.items():
        label = f"{name}: error, {nmse_db(prediction, target):.2f} dB"
        axes.psd((prediction - target)[:, 0].numpy(), NFFT=256, Fs=800, label=label)
    axes.set(xlabel="offset from the carrier (MHz)", ylabel="power density (dB/MHz)")
    axes.yaxis.set_major_locator(AutoLocator())
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=90)


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds train_input.csv and the other files")
    parser.add_argument("--epochs", type=int, default=150)
    parser.add_argument("--steps", type=int, default=2250, help="of the recurrent network")
    parser.add_argument("--behind", type=int, default=9, help="taps into the past")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("power_amplifier.png"))
    options = parser.parse_args(arguments)
    if not (options.folder / "train_input.csv").is_file():
        parser.error(f"{options.folder} has no train_input.csv: pass OpenDPD's DPA_200MHz folder")
    torch.manual_seed(options.seed)

    train, (val_taps, val_target), (taps, target) = (
        load(options.folder, split, options.behind) for split in ("train", "val", "test")
    )
    models = {"complex MLP": fit(train, options.epochs)}
    models["recurrent network"] = fit_recurrent(train, options.steps)
    predictions = {
        "linear": memory_polynomial(train, taps, order=1),
        "memory polynomial": memory_polynomial(train, taps, order=7),
    }
    for name, model in models.items():
        print(f"validation NMSE, {name}: {nmse_db(model(val_taps), val_target):.2f} dB")
        predictions[name] = model(taps)
    scores = {name: nmse_db(prediction, target) for name, prediction in predictions.items()}
    for name, score in scores.items():
        print(f"test NMSE, {name}: {score:.2f} dB")
    plot(predictions, target, options.plot)
    return scores


if __name__ == "__main__":
    main()
