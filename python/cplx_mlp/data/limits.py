"""The limits on a user's data, and the errors that every format shares."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

#: The arrays' size in memory, counting at least 4 bytes a value, as training holds them.
MAX_BYTES = 2 * 2**30
MAX_CLASSES = 10_000
MAX_MAGNITUDE = 1e150  # Its square still fits a double.


class Refusal(ValueError):
    """A sound file that cannot be used, as opposed to a damaged one."""


def size(shape: tuple[int, ...], itemsize: int) -> int:
    """What an array counts toward MAX_BYTES."""
    if min(shape, default=0) < 0:
        raise ValueError(f"it declares the negative size {shape}")
    return math.prod(shape) * max(itemsize, 4)


def require_room(path: Path, needed: int) -> None:
    if needed > MAX_BYTES:
        raise Refusal(
            f"{path} needs {needed / 2**30:,.2f} GiB in memory; "
            f"the limit is {MAX_BYTES / 2**30:g} GiB"
        )


@contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    """Name the file in whatever a library raises on a damaged one, which can be any error."""
    path.open("rb").close()  # A missing or forbidden file is not a damaged one.
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        raise ValueError(f"{path} is truncated, or not {expected} ({error})") from error
