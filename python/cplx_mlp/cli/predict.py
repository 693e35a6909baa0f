"""`cplx-mlp predict`"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor

from cplx_mlp import data as datasets
from cplx_mlp import heads, scores
from cplx_mlp.cli import options, outputs
from cplx_mlp.data import own, values
from cplx_mlp.data.arrays import listed
from cplx_mlp.encoding import Encoding
from cplx_mlp.files import csv_text, write_whole
from cplx_mlp.model import MLP
from cplx_mlp.terminal import progress_bar


def predict(
    model: options.Model,
    data: Annotated[
        str,
        typer.Option(
            help="A file of samples, unscaled as for training, or the name of a built-in data "
            "set, for its test split."
        ),
    ],
    array: Annotated[str, typer.Option(help="The older name of --x.", hidden=True)] = "x",
    data_dir: options.DataDir = datasets.DEFAULT_DIR,
    device: options.Device = None,
    out: Annotated[
        Path | None, typer.Option(help="The CSV file to write.", show_default="standard output")
    ] = None,
    overwrite: options.Overwrite = False,
    x: options.X = None,
    y: options.Y = None,
    iq_axis: options.IqAxis = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
) -> None:
    """Apply a saved model, which remembers how to read and scale its samples.

    Writes CSV with a row a sample: index, label and probability, or a regression's targets. Where
    the data has the true ones, the accuracy or the NMSE goes to standard error.
    """
    path = outputs.model_file(model)
    dialect = options.dialect(header, separator, decimal)
    selection = datasets.Selection(
        x or (None if array == "x" else array), y, iq_axis, None, dialect
    )
    if out is not None:
        outputs.check_file(out, [path, *datasets.files(data, data_dir, selection)], overwrite)
    network = MLP.load(path, device=options.device(device))
    if (encoding := network.encoding) is None:
        raise ValueError(f"{path} has no input scaling or label names: it is not from train")
    samples, truth = _read(data, data_dir, selection, encoding)
    dtype = network._linears[0].weight.dtype
    tally: dict[str, float] = defaultdict(int)
    with progress_bar(disable=out is None and sys.stdout.isatty()) as progress:
        batches = (
            result.cpu()
            for rows in progress.track(samples.split(heads.BATCH), description="predicting")
            for result in heads.outputs_of(network, encoding.apply(rows, dtype))
        )
        text = _table(batches, encoding, truth, tally)
        if out is None:
            sys.stdout.writelines(text)
            sys.stdout.flush()
        else:
            write_whole(out, text, overwrite=overwrite)
    if lost := tally["lost"]:
        typer.echo(f"warning: {lost} samples overflow the model and are left blank", err=True)
    if truth is None:
        return
    count = f"on {len(truth):,} samples"
    if encoding.targets:
        nmse = scores.decibels(tally["error"], scores.energy(truth))
        typer.echo(f"NMSE {nmse:.2f} dB {count}", err=True)
        return
    if unknown := int((truth < 0).sum()):
        typer.echo(
            f"warning: {unknown:,} samples have a label that the model lacks; it knows "
            f"{listed(encoding.labels)}",
            err=True,
        )
    if unknown < len(truth):
        typer.echo(f"accuracy {tally['right'] / len(truth):.4f} {count}", err=True)


def _read(
    data: str, data_dir: Path, selection: datasets.Selection, encoding: Encoding
) -> tuple[Tensor, Tensor | None]:
    """The samples, and their true targets or class numbers if there are any."""
    if data not in datasets.BUILT_IN:
        return own.for_model(datasets.path_of(data), selection, encoding)
    dataset = datasets.load(data, data_dir, selection)
    encoding.check(dataset.test.x, data)
    numbers = values.class_numbers(np.array(dataset.encoding.labels), encoding.labels)
    return dataset.test.x, None if encoding.targets else numbers[dataset.test.y]


def _table(
    batches: Iterable[Tensor], encoding: Encoding, truth: Tensor | None, tally: dict[str, float]
) -> Iterator[str]:
    """The CSV, batch by batch. `tally` counts the samples lost and right, and the squared error."""
    targets, names = encoding.targets, ["label", "probability"]
    if targets:
        parts = ("_re", "_im") if targets.shift.is_complex() else ("",)
        names = [f"{label}{part}" for label in encoding.labels for part in parts]
    yield csv_text([["index", *names]])
    start = 0
    for batch in batches:
        true = None if truth is None else truth[start : start + len(batch)]
        rows: Iterable[Iterable[object]]
        if targets:
            predicted = targets.undo(batch)
            tally["error"] += 0 if true is None else scores.energy(predicted - true)
            rows = predicted.view(torch.float64).tolist()
        else:
            numbers = heads.classify(batch)
            tally["right"] += 0 if true is None else int((numbers == true).sum())
            chances = heads.probabilities(batch, encoding.head).amax(-1).tolist()
            labels = [encoding.labels[number] for number in numbers.tolist()]
            rows = zip(labels, (f"{chance:.6f}" for chance in chances), strict=True)
        finite = batch.isfinite().all(-1).tolist()
        tally["lost"] += finite.count(False)
        yield csv_text(
            [index, *(row if fine else [None] * len(names))]
            for index, (row, fine) in enumerate(zip(rows, finite, strict=True), start)
        )
        start += len(batch)
