"""Where results go. A command finds out before its work that it can write them at no loss."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cplx_mlp.files import is_stream, real_path, termination_after

MODEL = "model.safetensors"


def model_file(path: Path) -> Path:
    """A saved model, or the one in the folder that train wrote."""
    return path / MODEL if path.is_dir() else path


def check_file(out: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    target = real_path(out)
    if target.is_dir():
        raise ValueError(f"--out: {out} is a folder; a file name is needed")
    if target.exists() and not is_stream(target):
        if any(path.exists() and target.samefile(path) for path in inputs):
            raise ValueError(f"{out} exists as an input, and inputs are never overwritten")
        if not overwrite:
            raise ValueError(f"{out} exists; choose another --out, or pass --overwrite")


@contextmanager
def folder(
    out: Path | None, command: str, names: Iterable[str], inputs: list[Path], overwrite: bool
) -> Iterator[Path]:
    """The folder for files of these names, which no other run of a command gets meanwhile."""
    out = make_folder(out or _new_folder(command))
    lock = out / ".cplx-mlp.lock"
    with termination_after(unwind=True), ExitStack() as held:
        # Where the file system has no locks, the files are still never replaced unasked.
        with suppress(OSError, NotImplementedError):
            try:
                held.enter_context(FileLock(lock, timeout=0))
            except Timeout:
                raise ValueError(f"another run is writing to {out}; choose another --out") from None
        held.callback(_remove, lock)
        for name in names:
            check_file(out / name, inputs, overwrite)
        yield out


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows refuses while it is open, and there filelock removes it.
        lock.unlink()


def make_folder(out: Path) -> Path:
    out = real_path(out) if ".." in out.parts else out
    try:
        real_path(out).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise ValueError(f"--out {out} is not a writable folder: {error.strerror}") from error
    return out


def _new_folder(command: str) -> Path:
    """Making it is what claims it, so two runs that start together get two folders."""
    runs = make_folder(Path("runs"))
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (path := runs / f"{command}-{number}").mkdir()
            break
    return path
