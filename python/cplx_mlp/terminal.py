"""Results go to stdout and progress to stderr. Users' text is never read as markup."""

import re

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """Spell out the control characters that a terminal would act on. Tabs and line breaks stay."""
    controls = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(controls, lambda match: repr(match[0])[1:-1], text)


def say(text: str, style: str | None = None) -> None:
    console.print(printable(text), style=style)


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
