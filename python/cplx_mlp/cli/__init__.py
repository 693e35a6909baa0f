"""The `cplx-mlp` command. Each subcommand has a file here and a line below."""

import sys

import typer

from cplx_mlp.cli import canonical, compare, predict, study, train

app = typer.Typer(
    help="Train, apply and compare complex-valued MLPs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(train.train)
app.command()(predict.predict)
app.command()(compare.compare)
app.command()(study.study)
app.command()(canonical.canonicalize)
app.command()(canonical.diff)
app.command()(canonical.merge)


def main(args: list[str] | None = None) -> None:
    """Run the command. Bad input (ValueError, OSError) ends it with one line and status 2."""
    try:
        app(args, prog_name="cplx-mlp")
    except (ValueError, OSError) as error:
        print("error:", *_describe(error).splitlines(), file=sys.stderr)
        raise SystemExit(2) from None


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return str(error)
