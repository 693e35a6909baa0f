"""Results go to stdout and progress to stderr. Users' text is never read as markup."""

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def progress_bar(*, disable: bool = False) -> Progress:
    """Bars that clear themselves when done, and stay out of logs and pipes."""
    errors = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=errors,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=console.is_terminal,
        disable=disable or not errors.is_terminal,
    )
