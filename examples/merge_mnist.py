"""Accuracy on the line between classifiers trained from different seeds, before and after aligning.

python examples/merge_mnist.py --data-dir DIR --out docs/results
"""

import argparse
import copy
import itertools
import json
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from rich.progress import track

import cplx_kernels as ck
from cplx_mlp import MLP, canonical, data, training

SHARES = np.linspace(0, 1, 11)


@torch.no_grad()
def line(first: MLP, second: MLP, test: data.Split) -> list[float]:
    between, accuracies = copy.deepcopy(first), []
    for share in SHARES:
        for out, a, b in zip(*(m.parameters() for m in (between, first, second)), strict=True):
            torch.lerp(a, b, share, out=out)
        accuracies.append(training.accuracy(between, test))
    return accuracies


def experiment(dataset: data.Dataset, activation: str, options: argparse.Namespace) -> dict:
    """Every pair of the seeds, then all of them at once."""
    test = dataset.scaled(torch.complex64, torch.device("cpu"))[-1]
    settings = (
        training.Settings((options.width,), activation, epochs=options.epochs, seed=seed)
        for seed in range(options.seeds)
    )
    runs = [training.train(dataset, each) for each in settings]
    if failures := [run.failure for run in runs if run.failure]:
        raise SystemExit(f"training with {activation} failed: {failures[0]}")
    models = [run.model for run in runs]
    pairs = list(itertools.combinations(models, 2))
    return {
        "parents": [run.test_accuracy for run in runs],
        "before": [line(a, b, test) for a, b in pairs],
        "after": [line(a, canonical.align(b, to=a), test) for a, b in pairs],
        "pairs_merged": [training.accuracy(canonical.merge(pair), test) for pair in pairs],
        "all_merged": training.accuracy(canonical.merge(models), test),
    }


def plot(results: dict[str, dict]) -> Figure:
    figure = Figure(figsize=(3.2 * len(results), 3.2), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (activation, result) in zip(panels, results.items(), strict=True):
        for key, label, color in (("before", "as trained", "C1"), ("after", "aligned", "C0")):
            axes.plot(SHARES, np.transpose(result[key]), color=color)[0].set_label(label)
        axes.set_title(activation)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("test accuracy")
    panels[0].legend()
    figure.supxlabel("share of the second model's weights", fontsize=10)
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="mnist", help="as for cplx-mlp train")
    parser.add_argument("--data-dir", type=Path, default=data.DEFAULT_DIR)
    parser.add_argument("--activations", nargs="+", default=["relu", "odd_rational", "abs"])
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, required=True, help="folder for the data and the plot")
    options = parser.parse_args(arguments)
    if options.seeds < 2:
        parser.error("--seeds must be at least 2")
    options.out.mkdir(parents=True, exist_ok=True)

    dataset = data.load(options.data, options.data_dir)
    results = {name: experiment(dataset, name, options) for name in track(options.activations)}
    record = {
        "format_version": 1,
        "torch": torch.__version__,
        "backend": ck.backend_for(torch.zeros(1, dtype=torch.complex64)),
        "data": dataset.name,
        "sizes": [dataset.features, options.width, dataset.classes],
        "epochs": options.epochs,
        "shares": SHARES.round(6).tolist(),
        "accuracy": results,
    }
    (options.out / "merge_mnist.json").write_text(json.dumps(record) + "\n")
    plot(results).savefig(options.out / "merge_mnist.png", dpi=80)
    print("| Activation | Parents | Plain mean of two | `merge` of two | `merge` of all |")
    print("|---" * 5 + "|")
    for name, result in results.items():
        halfway = [accuracies[len(SHARES) // 2] for accuracies in result["before"]]
        groups = (result["parents"], halfway, result["pairs_merged"])
        spans = " | ".join(f"{min(group):.3f}-{max(group):.3f}" for group in groups)
        print(f"| `{name}` | {spans} | {result['all_merged']:.3f} |")


if __name__ == "__main__":
    main()
