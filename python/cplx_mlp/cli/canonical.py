"""`cplx-mlp canonicalize`, `cplx-mlp diff` and `cplx-mlp merge`"""

import traceback
from pathlib import Path
from typing import Annotated

import typer

from cplx_mlp import canonical
from cplx_mlp.cli.options import Model, Overwrite
from cplx_mlp.cli.outputs import check_file, model_file
from cplx_mlp.files import write_whole
from cplx_mlp.model import MLP
from cplx_mlp.terminal import say

Out = Annotated[Path, typer.Option("--out", "-o", help="The file to write; never an input.")]


def canonicalize(model: Model, out: Out, overwrite: Overwrite = False) -> None:
    """Write a model's canonical form: the same function, reduced, normalised and sorted."""
    check_file(out, [model_file(model)], overwrite)
    original = MLP.load(model_file(model))
    result = canonical.canonicalize(original)
    write_whole(out, result._bytes(), overwrite=overwrite)
    say(f"sizes {original.sizes} -> {result.sizes}; saved in {out}")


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
        a, b = (MLP.load(model_file(path)) for path in (first, second))
        result = canonical.equivalent(a, b, rtol=rtol)
    except (ValueError, OSError):
        raise
    except Exception:  # Python's own status for a crash is 1, which would read as an answer.
        traceback.print_exc()
        raise typer.Exit(2) from None
    say(str(result))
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
    check_file(out, map(model_file, models), overwrite)
    merged = canonical.merge([MLP.load(model_file(path)) for path in models])
    write_whole(out, merged._bytes(), overwrite=overwrite)
    say(f"merged {len(models)} models of sizes {merged.sizes}; saved in {out}")
