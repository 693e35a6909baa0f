"""Files are written whole or not at all, and text in them stays text."""

import json
import os
import re
import shutil
import signal
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from cplx_mlp.terminal import printable

PathLike = str | os.PathLike[str]
#: A file's content, at once or piece by piece.
Content = bytes | str | Iterable[str]


def real_path(path: PathLike) -> Path:
    """Where a write would land: through links, and through "new/.." before "new" is made."""
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """Whether this is a pipe or a terminal, which is written to and never replaced."""
    return path.is_fifo() or path.is_char_device()


def write_whole(path: PathLike, content: Content, *, overwrite: bool = True) -> None:
    """Write beside `path` and rename, so that a reader or a crash sees the old file or the new."""
    write_together({Path(path): content}, overwrite=overwrite)


def write_together(files: Mapping[Path, Content], *, overwrite: bool = True) -> None:
    """Write all of the files or, after an error, none. Links and permissions are kept."""
    with termination_after(unwind=True), ExitStack() as clean_up:
        staged = {}
        for path, content in files.items():
            if real_path(path).is_dir():
                raise IsADirectoryError(f"{path} is a folder; a file name is needed")
            if not is_stream(path):
                with _naming(path):
                    staged[path] = _stage(real_path(path), content, clean_up)
        for path in files.keys() - staged.keys():
            with _naming(path), path.open("wb") as stream:
                stream.writelines(_pieces(files[path]))
        with termination_after(unwind=False), clean_up, ExitStack() as undo:
            for path, partial in staged.items():
                target = real_path(path)
                with _naming(path):
                    if not overwrite:  # Of two such writers, only one can create the file.
                        target.touch(exist_ok=False)
                        undo.callback(target.unlink)
                    elif len(staged) > 1 and target.exists():
                        undo.callback(target.rename(_scratch(target, clean_up)).replace, target)
                    elif len(staged) > 1:
                        undo.callback(target.unlink, missing_ok=True)
                    partial.replace(target)
            undo.pop_all()


@contextmanager
def termination_after(*, unwind: bool) -> Iterator[None]:
    """SIGTERM takes effect when the block is left. With `unwind` it leaves it, as Ctrl-C does."""
    before, received = signal.getsignal(signal.SIGTERM), []

    def handle(number: int, _: object) -> None:
        received.append(number)
        if unwind:
            raise SystemExit(128 + number)

    # A program that handles the signal itself is not cut short.
    ours = before == signal.SIG_DFL or (callable(before) and not unwind)
    if ours := ours and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, before)
        if received:
            signal.raise_signal(signal.SIGTERM)


def _stage(target: Path, content: Content, clean_up: ExitStack) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = _scratch(target, clean_up)
    with partial.open("xb") as file:
        if target.exists():
            shutil.copymode(target, partial)
        file.writelines(_pieces(content))
        file.flush()
        os.fsync(file.fileno())
    return partial


def _scratch(beside: Path, clean_up: ExitStack) -> Path:
    path = beside.with_name(f".{uuid.uuid4().hex}.partial")
    clean_up.callback(path.unlink, missing_ok=True)
    return path


def _pieces(content: Content) -> Iterator[bytes]:
    for piece in [content] if isinstance(content, bytes | str) else content:
        yield piece.encode() if isinstance(piece, str) else piece


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Errors name the user's file, and not a scratch one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def json_text(value: Any) -> str:
    """Strict JSON, which has no NaN."""
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text stays text, in a terminal and in a spreadsheet."""
    return "".join(",".join(map(_cell, row)) + "\n" for row in rows)


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = printable(value)
    formula = text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    if formula and not re.fullmatch(r"[+-]\d*\.?\d*", text):
        text = "'" + text
    # The csv module would leave ";" and tabs bare, and some spreadsheets split there.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', text) else text
