"""`cplx-mlp train`"""

import math
from pathlib import Path
from typing import Annotated

import typer

from cplx_kernels.activations import row_of
from cplx_mlp import data as datasets
from cplx_mlp import training
from cplx_mlp.cli import options
from cplx_mlp.files import write_json
from cplx_mlp.terminal import console, progress_bar

_MODEL, _METRICS = "model.safetensors", "metrics.json"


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
    out: Annotated[
        Path | None,
        typer.Option(
            help=f"Folder for {_MODEL} and {_METRICS}.", show_default="a new one in runs/"
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a model that is already in --out.")
    ] = False,
) -> None:
    """Train a classifier, and save it with its metrics.

    A tenth of the training data is held out for validation. A run that goes non-finite stops,
    says where, and exits with status 1.
    """
    row_of(activation)
    if not 0 < rate_scale < math.inf:
        raise ValueError(f"--rate-scale is {rate_scale}; a positive number is needed")
    widths = options.integers("--hidden", hidden, least=1)
    target = options.device(device)
    dataset = datasets.load(data, data_dir)
    training.checked_sizes(dataset, widths, real, target)
    batch_size = batch_size or training.default_batch_size(dataset)
    settings = training.Settings(
        widths, activation, real, head, recipe, epochs, batch_size, rate_scale, seed
    )
    out = options.output_folder(out, "train", _MODEL, overwrite)
    with progress_bar() as progress:
        task = progress.add_task(f"training on {dataset.name}", total=1)
        run = training.train(dataset, settings, target, lambda share: progress.advance(task, share))

    metrics = {"data": dataset.name} | run.metrics()
    if run.failure:
        # An earlier model stays, and so must the metrics that describe it.
        if not (out / _MODEL).exists():
            write_json(out / _METRICS, metrics)
        typer.echo(f"error: the run failed: {run.failure}", err=True)
        raise typer.Exit(1)
    run.model.save(out / _MODEL)
    write_json(out / _METRICS, metrics)
    console.print(
        f"test accuracy {run.test_accuracy:.4f} (validation {run.validation_accuracy:.4f}, epoch "
        f"{run.kept_epoch}); {metrics['real_parameters']:,} real parameters; "
        f"{run.seconds:.1f} s on {metrics['backend']}\nsaved in {out}"
    )
