"""`cplx-mlp train`"""

import math
from typing import Annotated, Any

import torch
import typer

from cplx_kernels._traits import row_of
from cplx_mlp import data as datasets
from cplx_mlp import scores, training
from cplx_mlp.cli import options, outputs
from cplx_mlp.cli.outputs import MODEL
from cplx_mlp.files import json_text, write_together, write_whole
from cplx_mlp.terminal import printable, progress_bar, say

_METRICS, _LEARNING, _PREDICTIONS = "metrics.json", "learning.png", "predictions.png"


def train(
    data: options.Data = "quadrants",
    data_dir: options.DataDir = datasets.DEFAULT_DIR,
    hidden: Annotated[str, typer.Option(help="Widths of the hidden layers.")] = "32,64,32",
    activation: options.Activation = "relu",
    real: Annotated[
        bool, typer.Option("--real", help="Use real weights, at the same widths.")
    ] = False,
    head: options.Head = "softmax",
    recipe: options.Recipe = "stable",
    epochs: options.Epochs = 10,
    batch_size: options.BatchSize = None,
    rate_scale: Annotated[float, typer.Option(help="Times the recipe's learning rates.")] = 1.0,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Of the initial weights and the order.")
    ] = 0,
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
    """Train a classifier or a regression, and save it with its metrics and plots.

    Unless the file has x_val and y_val, a tenth of the training data is held out for validation.
    A run that goes non-finite stops, says where, and exits with status 1.
    """
    row_of(activation)
    if not 0 < rate_scale < math.inf:
        raise ValueError(f"--rate-scale is {rate_scale}; a positive number is needed")
    widths = options.integers("--hidden", hidden, least=1)
    target = options.device(device)
    selection = datasets.Selection(x, y, iq_axis, task, options.dialect(header, separator, decimal))
    dataset = options.dataset(data, data_dir, selection, head)
    training.checked_sizes(dataset, widths, real, target)
    batch_size = batch_size or training.default_batch_size(dataset)
    settings = training.Settings(
        widths, activation, real, head, recipe, epochs, batch_size, rate_scale, seed
    )
    names, inputs = (
        (MODEL, _METRICS, _LEARNING, _PREDICTIONS),
        datasets.files(data, data_dir, selection),
    )
    with outputs.folder(out, "train", names, inputs, overwrite) as out:
        options.introduce(dataset)
        linear = scores.least_squares(dataset)
        with progress_bar() as progress:
            bar = progress.add_task(printable(f"training on {dataset.name}"), total=1)
            run = training.train(dataset, settings, target, lambda s: progress.advance(bar, s))
        metrics = {"data": dataset.name} | run.metrics()
        if dataset.encoding.targets:
            metrics["least_squares_test_nmse_db"] = linear
        if run.failure:
            # An earlier model stays, and so must the metrics that describe it.
            if not (out / MODEL).exists():
                write_whole(out / _METRICS, json_text(metrics), overwrite=overwrite)
            typer.echo(f"error: the run failed: {run.failure}", err=True)
            raise typer.Exit(1)
        contents = [run.model._bytes(), json_text(metrics).encode()]
        contents += _pictures(run, dataset, linear, target)
        files = {out / name: content for name, content in zip(names, contents, strict=True)}
        write_together(files, overwrite=overwrite)
    _show(run, metrics, linear)
    if not (guess := scores.guess(dataset)).is_beaten_by(run.test_score, run.metric):
        say(f"the model did not learn: ignoring the input scores {run.metric.text(guess.score)}")
    say(f"saved in {out}")


def _pictures(
    run: training.Run, data: datasets.Dataset, linear: float | None, device: torch.device
) -> tuple[bytes, bytes]:
    from cplx_mlp import plots  # matplotlib is slow to import.

    *_, test = data.scaled(run.model._linears[0].weight.dtype, device)
    draw = plots.against_target if data.encoding.targets else plots.confusion
    result = draw(scores.predictions(run.model, test.x), data.test.y, data.encoding.labels)
    return plots.png(plots.learning(run, linear)), plots.png(result)


def _show(run: training.Run, metrics: dict[str, Any], linear: float | None) -> None:
    text = run.metric.text
    baseline = "" if linear is None else f"; linear least squares {text(linear)}"
    say(
        f"test {run.metric.name} {text(run.test_score)} (validation {text(run.validation_score)}, "
        f"epoch {run.kept_epoch}){baseline}; {metrics['real_parameters']:,} real parameters; "
        f"{run.seconds:.1f} s on {metrics['backend']}"
    )
