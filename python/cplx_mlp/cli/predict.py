"""`cplx-mlp predict`"""

import sys
from pathlib import Path
from typing import Annotated

import torch
import typer

from cplx_mlp import data as datasets
from cplx_mlp import heads
from cplx_mlp.cli import options
from cplx_mlp.data import npz
from cplx_mlp.encoding import Label
from cplx_mlp.files import csv_text, write_whole
from cplx_mlp.model import MLP
from cplx_mlp.terminal import progress_bar


def predict(
    model: Annotated[Path, typer.Argument(help="A saved model, or the folder that train wrote.")],
    data: Annotated[
        str,
        typer.Option(
            help="An .npz file with x, unscaled as for training, or the name of a built-in data "
            "set, for its test split."
        ),
    ],
    array: Annotated[str, typer.Option(help="The array of the .npz file to read.")] = "x",
    data_dir: options.DataDir = datasets.DEFAULT_DIR,
    device: options.Device = None,
    out: Annotated[
        Path | None, typer.Option(help="The CSV file to write.", show_default="standard output")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out.")] = False,
) -> None:
    """Apply a saved model, with its input scaling and label names.

    Writes CSV with a row a sample: index, label, probability. Where the data has labels, the
    accuracy goes to standard error.
    """
    if out is not None and out.exists() and not overwrite:
        raise ValueError(f"{out} exists; choose another --out, or pass --overwrite")
    path = model / "model.safetensors" if model.is_dir() else model
    network = MLP.load(path, device=options.device(device))
    if (encoding := network.encoding) is None:
        raise ValueError(f"{path} has no input scaling or label names: it is not from train")
    x, truth = _read(data, array, data_dir)
    dtype = network._linears[0].weight.dtype
    if x.shape[1] != len(encoding.shift):
        raise ValueError(
            f"{data} has {len(x)} samples of {x.shape[1]} values; the model needs "
            f"{len(encoding.shift)} values a sample, with the samples on the first axis"
        )
    with progress_bar() as progress:
        blocks = progress.track(x.split(4096), description="predicting")
        logits = torch.cat([heads.logits_of(network, encoding.inputs(b, dtype)) for b in blocks])

    numbers = heads.classify(logits).tolist()
    labels = [encoding.labels[number] if number >= 0 else None for number in numbers]
    chances = heads.probabilities(logits, encoding.head).amax(-1).tolist()
    rows = [
        (index, label, None if label is None else f"{chance:.6f}")
        for index, (label, chance) in enumerate(zip(labels, chances, strict=True))
    ]
    table = csv_text([("index", "label", "probability"), *rows])
    if out is None:
        sys.stdout.write(table)
    else:
        write_whole(out, table)
    if lost := numbers.count(-1):
        typer.echo(f"warning: {lost} samples overflow the model and are left blank", err=True)
    if truth is not None:
        right = sum(label == true for label, true in zip(labels, truth, strict=True))
        typer.echo(f"accuracy {right / len(truth):.4f} on {len(truth):,} samples", err=True)


def _read(data: str, array: str, data_dir: Path) -> tuple[torch.Tensor, list[Label] | None]:
    """The samples, and their true labels if there are any."""
    if data in datasets.BUILT_IN:
        dataset = datasets.load(data, data_dir)
        return dataset.test.x, [dataset.encoding.labels[i] for i in dataset.test.y.tolist()]
    path = datasets.npz_path(data)
    x = npz.samples(path, array, npz.read(path, (array,))[array])
    key = "y" + array.removeprefix("x")
    try:
        truth = npz.label_values(path, key, npz.read(path, (key,))[key])
    except ValueError:  # Labels are a bonus here: missing or unusable ones stop nothing.
        return x, None
    return x, truth.tolist() if len(truth) == len(x) else None
