"""NumPy's .npz archives, and its .npy files of one array."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from cplx_mlp.data import limits
from cplx_mlp.data.limits import MAX_BYTES as MAX_BYTES  # Release 0.1.0 had it here.


def sizes(path: Path) -> dict[str, int]:
    with _members(path) as members:
        return {name: limits.size(*_header(member)[:2]) for name, member in members.items()}


def read(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    arrays = {}
    with _members(path) as members:
        for name in names:
            if _header(members[name])[2]:
                raise limits.Refusal(
                    f"{path}: {name} holds pickled objects, which are not safe to load; "
                    f"save {name}.astype(str) for text, or .astype(float) for numbers"
                )
            with members[name]() as file:
                arrays[name] = npy.read_array(file)
                # The checksum is compared at the end, which a damaged header could stop short of.
                if file.read(1):
                    raise ValueError(f"{name} is longer than its header says")
    return arrays


@contextmanager
def _members(path: Path) -> Iterator[dict[str, Callable[[], IO[bytes]]]]:
    """A function that opens each array. That of an .npy file is named after the file."""
    if path.suffix.lower() == ".npy":
        with limits.reading(path, "an .npy file"):
            yield {path.stem: lambda: path.open("rb")}
        return
    with limits.reading(path, "an .npz file"), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        yield {name[:-4]: partial(archive.open, name) for name in names}


def _header(member: Callable[[], IO[bytes]]) -> tuple[tuple[int, ...], int, bool]:
    """The shape, the bytes a value, and whether the values are pickled."""
    with member() as file:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return shape, dtype.itemsize, dtype.hasobject
