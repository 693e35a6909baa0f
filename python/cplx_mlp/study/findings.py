"""Test the paper's two findings about imaginary parts: python -m cplx_mlp.study.findings OUT"""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import torch
import typer

import cplx_kernels as ck
from cplx_mlp import data, plots, training
from cplx_mlp.diagnostic import following, weight_means
from cplx_mlp.model import MLP
from cplx_mlp.recipes import RECIPES


def regress(activation: str | None, real_start: bool, seed: int, steps: int) -> list[float]:
    """Fit a real function of 25 real values with complex weights and a complex output.

    With no activation, one layer fits a linear function. Otherwise 64 hidden units fit the sine of
    one. Returns mean |Im W| before and after, and the error on new samples as a share of the
    target's variance.
    """
    torch.manual_seed(seed)
    direction = torch.randn(25, 1) / 5
    model = MLP([25, 64, 1] if activation else [25, 1], activation)
    groups = RECIPES["paper"].start(model, torch.empty(0))
    if real_start:
        for layer in model._linears:
            layer.weight.data.imag.zero_()

    def error(samples: int) -> torch.Tensor:
        x = torch.randn(samples, 25)
        y = (x @ direction).sin() if activation else x @ direction
        return (model(x) - y).abs().square().mean() / y.var()

    before = weight_means(model)["im"]
    optimizer = ck.optim.Adam(groups)
    for _ in range(steps):
        optimizer.zero_grad()
        error(128).backward()
        optimizer.step()
    return [before, weight_means(model)["im"], error(4096).item()]


def main(
    out: Annotated[Path, typer.Argument(help="Folder for the plots.")],
    seeds: Annotated[int, typer.Option(min=2)] = 5,
    epochs: Annotated[int, typer.Option(min=1)] = 30,
    steps: Annotated[int, typer.Option(min=1)] = 5000,
) -> None:
    """Print both tables as Markdown, and plot the weights on the synthetic tasks."""
    print("| Task | Recipe | Test accuracy | Best | Following |\n|---|---|---|---|---|")
    for recipe in RECIPES:
        panels = {}
        for name in ("quadrants", "quadrants-real"):
            dataset = data.load(name)
            runs = [
                training.train(
                    dataset, training.Settings((64,) * 3, recipe=recipe, epochs=epochs, seed=seed)
                )
                for seed in range(seeds)
            ]
            scores = [run.test_accuracy or 0.0 for run in runs]
            histories = panels[f"{name}, {recipe} recipe"] = [run.weights for run in runs]
            follows = _spread([following(history) for history in histories])
            print(f"| `{name}` | `{recipe}` | {_spread(scores)} | {max(scores):.3f} | {follows} |")
        plots.save(plots.weights(panels), out / f"synthetic-{recipe}.png")

    print("\n| Model | Start | Mean abs(Im W) before | After | Error |\n|---|---|---|---|---|")
    for activation in (None, "relu", "split_tanh"):
        for start in ("complex", "real"):
            results = [regress(activation, start == "real", seed, steps) for seed in range(seeds)]
            means = [f"{statistics.fmean(column):.2g}" for column in zip(*results, strict=True)]
            print(f"| {activation or 'linear'} | {start} | {' | '.join(means)} |")


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.fmean(values):.3f} ± {statistics.stdev(values):.3f}"


if __name__ == "__main__":
    typer.run(main)
