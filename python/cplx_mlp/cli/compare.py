"""`cplx-mlp compare`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from cplx_kernels.activations import row_of
from cplx_mlp import capacity, training
from cplx_mlp import data as datasets
from cplx_mlp.cli import options
from cplx_mlp.files import write_json
from cplx_mlp.terminal import console, progress_bar

_REPORT, _PLOT = "comparison.json", "weights.png"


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
    out: Annotated[
        Path | None,
        typer.Option(help=f"Folder for {_REPORT} and {_PLOT}.", show_default="a new one in runs/"),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a comparison that is already in --out.")
    ] = False,
) -> None:
    """Does my task gain from complex weights?

    Trains a complex model and its real twin of equal capacity on several seeds. Gives the
    difference in test accuracy with a 95% interval, and plots mean |Re W|, |Im W| and |W| by epoch.
    """
    from cplx_mlp import comparison, plots  # SciPy and matplotlib are slow to import.

    row_of(activation)
    if width is not None and budget is not None:
        raise ValueError("--width and --budget are two ways to size the models; give one")
    rule = capacity.matched_sizes if budget is None else capacity.budget_sizes
    size = next(value for value in (budget, width, 64) if value is not None)
    target = options.device(device)
    dataset = datasets.load(data, data_dir)
    shape = (dataset.features, dataset.classes, k, size)
    hidden = {
        real: tuple(rule(*shape, complex=not real, complex_input=dataset.is_complex)[1:-1])
        for real in (False, True)
    }
    for real, widths in hidden.items():
        training.checked_sizes(dataset, widths, real, target)
    batch_size = batch_size or training.default_batch_size(dataset)
    out = options.output_folder(out, "compare", _REPORT, overwrite)

    with progress_bar() as progress:
        task = progress.add_task(f"comparing on {dataset.name}", total=2 * seeds)

        def run(real: bool, seed: int) -> training.Run:
            settings = training.Settings(
                hidden[real], activation, real, head, recipe, epochs, batch_size, seed=seed
            )
            return training.train(dataset, settings, target, lambda s: progress.advance(task, s))

        pairs = [(run(False, seed), run(True, seed)) for seed in range(seeds)]

    report = {"data": dataset.name} | comparison.summarise(pairs, len(dataset.test.y))
    write_json(out / _REPORT, report)
    histories = [ours.weights for ours, _ in pairs if not ours.failure]
    if histories:
        plots.save(plots.weights({Path(dataset.name).name: histories}), out / _PLOT)
    else:
        (out / _PLOT).unlink(missing_ok=True)
    _show(report)
    console.print(f"saved in {out}")
    if report["interval"] is None:
        raise typer.Exit(1)


def _show(report: dict[str, Any]) -> None:
    table = Table("", "sizes", "real parameters", "mean", "sd", "best", "failed", box=None)
    for kind in ("complex", "real"):
        side = report[kind]
        first = side["runs"][0]
        table.add_row(
            kind,
            ", ".join(map(str, first["sizes"])),
            f"{first['real_parameters']:,}",
            *("-" if side[key] is None else f"{side[key]:.4f}" for key in ("mean", "sd", "best")),
            str(side["failed"]),
        )
    console.print(table, soft_wrap=False)
    for kind in ("complex", "real"):
        for run in report[kind]["runs"]:
            if run["failure"]:
                console.print(f"{kind} seed {run['settings']['seed']} failed: {run['failure']}")
    if report["interval"] is not None:
        low, high = report["interval"]
        console.print(
            f"test accuracy, complex - real: {report['difference']:+.4f}, 95% interval "
            f"[{low:+.4f}, {high:+.4f}] over {report['seeds_compared']} seeds, on one test split "
            f"of {report['test_samples']:,} samples"
        )
    if report["following"] is not None:
        console.print(
            f"following: {report['following']:.3f} (1: mean |Im W| moves as mean |Re W| does; "
            "0: not at all)"
        )
    console.print(report["verdict"], style="bold")
