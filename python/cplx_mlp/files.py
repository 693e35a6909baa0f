"""Files are written whole or not at all."""

import json
import os
import uuid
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
