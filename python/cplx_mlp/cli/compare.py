"""`cplx-mlp compare`"""

from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from rich.table import Table

from cplx_kernels._traits import row_of
from cplx_mlp import capacity, scores, training
from cplx_mlp import data as datasets
from cplx_mlp.cli import options, outputs
from cplx_mlp.files import json_text, write_together
from cplx_mlp.terminal import console, printable, progress_bar, say

_FILES = ("comparison.json", "scores.png", "weights.png")


def compare(
    data: options.Data = "quadrants",
    data_dir: options.DataDir = datasets.DEFAULT_DIR,
    k: Annotated[int, typer.Option(help="Depth: even, for k + 1 layers of hidden units.")] = 2,
    width: Annotated[
        int | None, typer.Option(help="The real model's width; even.", show_default="64")
    ] = None,
    budget: Annotated[
        int | None, typer.Option(help="Real parameters for each model, in place of --width.")
    ] = None,
    activation: options.Activation = "relu",
    head: options.Head = "softmax",
    recipe: options.Recipe = "stable",
    epochs: options.Epochs = 10,
    batch_size: options.BatchSize = None,
    seeds: Annotated[int, typer.Option(min=2, help="Runs of each model.")] = 5,
    device: options.Device = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    x: options.X = None,
    y: options.Y = None,
    iq_axis: options.IqAxis = None,
    task: options.Task = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Does my task gain from complex weights?

    Trains a complex model and its real twin of equal capacity on several seeds. Gives the
    difference in test accuracy or NMSE with a 95% interval. Plots each seed's score.
    """
    from cplx_mlp import comparison, plots  # SciPy and matplotlib are slow to import.

    row_of(activation)
    if width is not None and budget is not None:
        raise ValueError("--width and --budget are two ways to size the models; give one")
    rule = capacity.matched_sizes if budget is None else capacity.budget_sizes
    size = next(value for value in (budget, width, 64) if value is not None)
    target = options.device(device)
    selection = datasets.Selection(x, y, iq_axis, task, options.dialect(header, separator, decimal))
    dataset = options.dataset(data, data_dir, selection, head)
    shape = (dataset.features, dataset.classes, k, size)
    ends = {
        "complex_input": dataset.is_complex,
        "complex_output": dataset.outputs(torch.float32) > dataset.classes,
    }
    hidden = {real: tuple(rule(*shape, complex=not real, **ends)[1:-1]) for real in (False, True)}
    for real, widths in hidden.items():
        training.checked_sizes(dataset, widths, real, target)
    batch_size = batch_size or training.default_batch_size(dataset)
    inputs = datasets.files(data, data_dir, selection)

    with outputs.folder(out, "compare", _FILES, inputs, overwrite) as out:
        options.introduce(dataset)
        linear = scores.least_squares(dataset)
        with progress_bar() as progress:
            bar = progress.add_task(printable(f"comparing on {dataset.name}"), total=2 * seeds)

            def run(real: bool, seed: int) -> training.Run:
                settings = training.Settings(
                    hidden[real], activation, real, head, recipe, epochs, batch_size, seed=seed
                )
                return training.train(dataset, settings, target, lambda s: progress.advance(bar, s))

            pairs = [(run(False, seed), run(True, seed)) for seed in range(seeds)]

        report: dict[str, Any] = {"data": dataset.name}
        report |= comparison.summarise(pairs, len(dataset.test.y), scores.guess(dataset))
        if dataset.encoding.targets:
            report["least_squares_test_nmse_db"] = linear
        histories = [ours.weights for ours, _ in pairs if not ours.failure]
        figures = plots.seeds(pairs, linear), plots.weights({Path(dataset.name).name: histories})
        contents = json_text(report).encode(), *map(plots.png, figures)
        files = {out / name: content for name, content in zip(_FILES, contents, strict=True)}
        write_together(files, overwrite=overwrite)
    _show(report, pairs[0][0].metric)
    say(f"saved in {out}; {_FILES[1]} there shows each seed's score")
    if report["interval"] is None:
        raise typer.Exit(1)


def _show(report: dict[str, Any], metric: scores.Metric) -> None:
    scale, unit, points = (100, "%", "points") if metric is scores.ACCURACY else (1, "dB", "dB")
    titles = (f"mean test\n{metric.name}", "sd over\nseeds", "best\nseed", "failed\nseeds")
    table = Table("weights", "layer sizes", "real\nparameters", *titles, box=None)
    for kind in ("complex", "real"):
        side = report[kind]
        first = side["runs"][0]
        table.add_row(
            kind,
            ", ".join(map(str, first["sizes"])),
            f"{first['real_parameters']:,}",
            *(
                "-" if side[key] is None else f"{scale * side[key]:.2f} {unit}"
                for key in ("mean", "sd", "best")
            ),
            f"{side['failed']} of {len(side['runs'])}",
        )
    console.print(table, soft_wrap=False)
    for kind in ("complex", "real"):
        for run in report[kind]["runs"]:
            if run["failure"]:
                console.print(f"{kind} seed {run['settings']['seed']} failed: {run['failure']}")
    if report["interval"] is not None:
        gap, low, high = (f"{scale * v:+.2f}" for v in (report["difference"], *report["interval"]))
        console.print(
            f"test {metric.name}, complex - real: {gap} {points}, 95% interval [{low}, {high}] "
            f"over {report['seeds_compared']} seeds and {report['test_samples']:,} test samples"
        )
    if (linear := report.get("least_squares_test_nmse_db")) is not None:
        console.print(f"linear least squares: {metric.text(linear)}")
    console.print(report["verdict"], style="bold")
    if report["verdict"] == "no clear difference":
        console.print("the interval holds 0; more --seeds would narrow it")
