"""Files are written whole or not at all."""

import csv
import io
import json
import os
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


def write_whole(path: PathLike, content: bytes | str) -> None:
    """Write beside `path` and rename, so that a reader or a crash sees the old file or the new."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; a file name is needed")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: PathLike, value: Any) -> None:
    """Write strict JSON, which has no NaN."""
    write_whole(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text stays text: what a spreadsheet would run gets a leading apostrophe."""
    lines = []
    for row in rows:
        line = io.StringIO()
        # Python 3.11 quotes only the line breaks that are in its terminator, so both go in.
        csv.writer(line, lineterminator="\r\n").writerow(map(_inert, row))
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def _inert(value: object) -> object:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return value if re.fullmatch(r"[+-]\d*\.?\d*", value) else "'" + value
    return value
