"""What the passes did and did not do, for `speed_report`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Note(NamedTuple):
    rewritten: bool
    #: What was done, or what was left and why.
    text: str
    #: The user's line, as file:number.
    line: str = ""


_collections: list[list[Note]] = []


def add(*notes: Note) -> None:
    for collection in _collections:
        collection += notes


@contextmanager
def collected() -> Iterator[list[Note]]:
    """The notes of all that is compiled meanwhile."""
    _collections.append([])
    try:
        yield _collections[-1]
    finally:
        _collections.pop()


def summary(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
