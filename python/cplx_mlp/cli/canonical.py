"""`cplx-mlp canonicalize`, `cplx-mlp diff` and `cplx-mlp merge`"""

import traceback
from pathlib import Path
from typing import Annotated

import typer

from cplx_mlp import canonical
from cplx_mlp.model import MLP
from cplx_mlp.terminal import console

Model = Annotated[Path, typer.Argument(help="A saved model, or the folder that train wrote.")]
Out = Annotated[Path, typer.Option("--out", "-o", help="The file to write; never an input.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace --out if it exists and is not an input.")
]


def _file(path: Path) -> Path:
    return path / "model.safetensors" if path.is_dir() else path


def _check_out(out: Path, inputs: list[Path], overwrite: bool) -> None:
    target = out.resolve()  # "new/../model" names a file even before "new" is made
    if target.is_dir():
        raise ValueError(f"--out {out} is a folder; a file name is needed")
    if target.exists():
        if any(target.samefile(_file(path)) for path in inputs):
            raise ValueError(f"--out {out} is an input, and inputs are never overwritten")
        if not overwrite:
            raise ValueError(f"{out} exists; choose another --out, or pass --overwrite")


def canonicalize(model: Model, out: Out, overwrite: Overwrite = False) -> None:
    """Write a model's canonical form: the same function, reduced, normalised and sorted."""
    _check_out(out, [model], overwrite)
    original = MLP.load(_file(model))
    result = canonical.canonicalize(original)
    result.save(out)
    console.print(f"sizes {original.sizes} -> {result.sizes}; saved in {out}")


def diff(
    first: Model,
    second: Model,
    rtol: Annotated[
        float, typer.Option(help="How far a unit's weights may be off, as a share of their length.")
    ] = 1e-5,
) -> None:
    """Tell whether two models are the same up to their symmetries, and why.

    Exit status: 0 when they are equivalent, 1 when they are not, 2 on an error.
    """
    try:
        result = canonical.equivalent(MLP.load(_file(first)), MLP.load(_file(second)), rtol=rtol)
    except (ValueError, OSError):
        raise
    except Exception:  # Python's own status for a crash is 1, which would read as an answer.
        traceback.print_exc()
        raise typer.Exit(2) from None
    console.print(str(result))
    raise typer.Exit(0 if result else 1)


def merge(
    models: Annotated[
        list[Path], typer.Argument(help="Two or more saved models, or folders that train wrote.")
    ],
    out: Out,
    overwrite: Overwrite = False,
) -> None:
    """Align models of one architecture, and write the mean of their weights.

    The result reads its inputs and orders its labels as the first model does.
    """
    if len(models) < 2:
        raise ValueError("merge got one model; two or more are needed")
    _check_out(out, models, overwrite)
    merged = canonical.merge([MLP.load(_file(path)) for path in models])
    merged.save(out)
    console.print(f"merged {len(models)} models of sizes {merged.sizes}; saved in {out}")
