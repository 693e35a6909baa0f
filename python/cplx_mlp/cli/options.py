"""Options that several commands share."""

import itertools
import math
import os
import tempfile
from pathlib import Path
from typing import Annotated

import torch
import typer

from cplx_kernels.activations import ACTIVATIONS
from cplx_mlp import data, heads, recipes

Data = Annotated[
    str,
    typer.Option(
        help=f"{', '.join(data.BUILT_IN)}, or an .npz file with x (samples first; real or complex) "
        f"and y (labels), and perhaps x_test and y_test; up to {data.npz.MAX_BYTES >> 30} GiB."
    ),
]
DataDir = Annotated[
    Path, typer.Option(help="Where public data sets are kept. Missing files are downloaded.")
]
Activation = Annotated[str, typer.Option(help=f"Of the hidden layers: {', '.join(ACTIVATIONS)}.")]
Head = Annotated[
    heads.Head,
    typer.Option(
        help="softmax(|z|^2), or sigmoid(|z|^2) for each class, which is never below 1/2."
    ),
]
Recipe = Annotated[
    recipes.RecipeName,
    typer.Option(
        help="stable: calibrated start, a rate for each layer, clipping, best validation epoch. "
        "paper: Trabelsi's start and plain Adam."
    ),
]
Epochs = Annotated[int, typer.Option(min=1, help="Passes over the training split.")]
BatchSize = Annotated[
    int | None, typer.Option(min=1, help="Samples a step.", show_default="128; less on small data")
]
Device = Annotated[
    str | None,
    typer.Option(help="cpu, cuda, cuda:1, ...", show_default="the GPU where there is one"),
]


def device(name: str | None) -> torch.device:
    """The device asked for, once it has shown that it works. Ranks of torchrun get a GPU each."""
    if name in (None, "cuda") and torch.cuda.is_available():
        name = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    try:
        return torch.ones(1).to(name or "cpu").cpu().to(name or "cpu").device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"--device {name} cannot be used here: {cause}") from error


def integers(option: str, text: str, least: int) -> tuple[int, ...]:
    """A comma-separated list."""
    try:
        values = tuple(int(part) for part in text.split(",") if part.strip())
    except ValueError:
        values = None
    if values is None or min(values, default=math.inf) < least:
        raise ValueError(
            f"{option} is {text!r}; whole numbers from {least} up, with commas, are needed"
        )
    return values


def output_folder(out: Path | None, command: str, result: str, overwrite: bool) -> Path:
    """Find out now, and not after the work, that `result` can be written at no loss."""
    if out is None:
        numbered = (Path("runs", f"{command}-{number}") for number in itertools.count(1))
        out = next(folder for folder in numbered if not folder.exists())
    if (out / result).exists() and not overwrite:
        raise ValueError(f"{out / result} exists; choose another --out, or pass --overwrite")
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise ValueError(f"--out {out} is not a writable folder: {error.strerror}") from error
    return out
