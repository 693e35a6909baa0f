"""Options that several commands share."""

import math
import os
import unicodedata
from pathlib import Path
from typing import Annotated, Literal

import torch
import typer

from cplx_kernels._traits import ACTIVATIONS
from cplx_mlp import data, heads, recipes
from cplx_mlp.data import limits, selection
from cplx_mlp.data.arrays import listed
from cplx_mlp.terminal import printable, say

Data = Annotated[
    str,
    typer.Option(
        help=f"{', '.join(data.BUILT_IN)}, or an .npz, .npy, .mat, HDF5 or CSV file of samples "
        f"(real or complex) and their labels or targets; up to {limits.MAX_BYTES >> 30} GiB."
    ),
]
X = Annotated[
    str | None,
    typer.Option(
        help="The samples: an array, columns (a,b or 'tap*' or 2,3), a second FILE, or FILE:NAME.",
        show_default="x, X or x_train; in a table, the other columns",
    ),
]
Y = Annotated[
    str | None,
    typer.Option(help="The labels or targets, as for --x.", show_default="y, y_train, label, ..."),
]
IqAxis = Annotated[
    int | None,
    typer.Option(
        help="The axis of length 2 that holds I and Q, counted from 0, or from -1 at the end. "
        "In a table, 1 joins the columns two by two. The model remembers it."
    ),
]
Task = Annotated[
    selection.Task | None,
    typer.Option(show_default="classify for text and whole numbers, and else regress"),
]
Header = Annotated[
    bool | None, typer.Option(help="Whether a table has a row of names.", show_default="detected")
]
Separator = Annotated[
    str | None,
    typer.Option(help="Between a table's cells: a character, or tab.", show_default="detected"),
]
Decimal = Annotated[
    Literal[".", ","] | None,
    typer.Option(help="A table's mark; the other separates thousands.", show_default="detected"),
]
Out = Annotated[
    Path | None, typer.Option(help="Folder for the results.", show_default="a new one in runs/")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already in --out.")]
Model = Annotated[Path, typer.Argument(help="A saved model, or the folder that train wrote.")]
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


def dialect(header: bool | None, separator: str | None, decimal: str | None) -> data.Dialect:
    separator = "\t" if separator in ("tab", r"\t") else separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator is {separator!r}; one character, or tab, is needed")
    return data.Dialect(header, separator, decimal)


def dataset(name: str, data_dir: Path, chosen: data.Selection, head: str) -> data.Dataset:
    loaded = data.load(name, data_dir, chosen)
    if loaded.encoding.targets and head != "softmax":
        raise ValueError(f"--head {head} is for classes, but {name} holds a regression's targets")
    return loaded


def introduce(dataset: data.Dataset) -> None:
    """Say what was read, so that a misreading shows before the training."""
    say("\n".join([*dataset.account, str(dataset)]))
    warnings = list(dataset.warnings)
    if not dataset.encoding.targets:
        y = torch.cat([dataset.train.y, dataset.validation.y, dataset.test.y])
        counts = dict(zip(dataset.encoding.labels, y.bincount().tolist(), strict=False))
        say(f"samples of each class: {listed(list(counts.items()))}")
        if lone := [label for label, count in counts.items() if count == 1]:
            warnings.append(f"one sample only of {listed(lone)}: a typing error, or a header?")
        spellings: dict[str, object] = {}
        for label in counts:
            plain = unicodedata.normalize("NFKC", str(label)).casefold().rstrip(". ")
            if (first := spellings.setdefault(plain, label)) != label:
                warnings.append(f"{first!r} and {label!r} count as two classes")
                break
    for warning in warnings:
        typer.echo(f"warning: {printable(warning)}", err=True)
