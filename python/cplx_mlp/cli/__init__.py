"""The `cplx-mlp` command. Each subcommand has a file here and a line below."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import typer

from cplx_mlp.cli import canonical, compare, export, predict, study, train
from cplx_mlp.terminal import printable

app = typer.Typer(
    help="Train, apply and compare complex-valued MLPs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(train.train)
app.command()(predict.predict)
app.command()(export.export)
app.command()(compare.compare)
app.command()(study.study)
app.command()(canonical.canonicalize)
app.command()(canonical.diff)
app.command()(canonical.merge)


def main(args: list[str] | None = None) -> None:
    """Run the command. Bad input, or a lack of memory, ends it with one line and status 2."""
    try:
        with _checked_stdout():
            app(args, prog_name="cplx-mlp")
    except BrokenPipeError:  # The reader has what it wanted, as `head` does.
        raise SystemExit(1) from None
    except (ValueError, OSError, MemoryError, RuntimeError) as error:
        if (cause := _describe(error)) is None:
            raise
        print("error:", *printable(cause).splitlines(), file=sys.stderr)
        raise SystemExit(2) from None


@contextmanager
def _checked_stdout() -> Iterator[None]:
    """With PYTHONUNBUFFERED, Python's own stdout loses the rest of a short write without a word."""
    if (own := sys.__stdout__) is None or sys.stdout is not own:
        yield
        return
    with (
        open(own.fileno(), "w", encoding=own.encoding, closefd=False) as buffered,
        redirect_stdout(buffered),
    ):
        yield


def _describe(error: Exception) -> str | None:
    """The cause, or None for an error that is no fault of the input's."""
    # Torch reports a failed allocation as a plain RuntimeError.
    if isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError)
        and re.search("(allocate|out of|not enough) memory|bad.alloc", str(error))
    ):
        return "out of memory; fewer samples, narrower layers or smaller batches are needed"
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return None if isinstance(error, RuntimeError) else str(error)
